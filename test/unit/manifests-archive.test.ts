import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { symlinkSync, truncateSync, utimesSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { extract } from "tar";
import { packFolder } from "../../cli/manifests/archive.ts";
import { MAX_BLOB_BYTES } from "../../proto/blob-transfer.ts";
import { folderWith } from "../support/manifest-files.ts";

async function roundTrip(t: TestContext, folder: string): Promise<string> {
  const cwd = folderWith(t, {});
  const file = path.join(folderWith(t, { "source.tar": packFolder(folder, false) }), "source.tar");
  await extract({ file, cwd, strict: true });
  return cwd;
}

describe("packing a sourceDir", () => {
  it("keeps content, long and non-ASCII names, the exec bit and links", async (t) => {
    const long = `${"folder/".repeat(30)}${"é".repeat(110)}.txt`;
    const files = {
      "Pulumi.yaml": "name: shop",
      ".npmrc": "x",
      "bin/run": "#!/bin/sh",
      empty: "",
      [long]: "a".repeat(512),
    };
    const folder = folderWith(t, files);
    chmodSync(path.join(folder, "bin/run"), 0o700);
    symlinkSync(path.join(folder, "Pulumi.yaml"), path.join(folder, "bin/project"));
    const copy = await roundTrip(t, folder);
    for (const [name, text] of Object.entries(files)) assert.equal(readFileSync(path.join(copy, name), "utf8"), text);
    assert.equal(statSync(path.join(copy, "bin/run")).mode & 0o100, 0o100);
    assert.equal(statSync(path.join(copy, "Pulumi.yaml")).mode & 0o100, 0);
    assert.equal(readlinkSync(path.join(copy, "bin/project")), "../Pulumi.yaml");
  });

  it("leaves out what tools made", async (t) => {
    const made = ["node_modules/a/b.js", "lib/node_modules/c.js", ".git/HEAD", "venv/pyvenv.cfg", "__pycache__/a.pyc"];
    const folder = folderWith(t, {
      "Pulumi.yaml": "name: shop",
      ...Object.fromEntries(made.map((name) => [name, "x"])),
    });
    assert.deepEqual(readdirSync(await roundTrip(t, folder)), ["Pulumi.yaml"]);
  });

  it("gives the same bytes for the same content, and others for any other", (t) => {
    const [one, other] = [folderWith(t, { a: "1", "b/c": "2" }), folderWith(t, { "b/c": "2", a: "1" })];
    utimesSync(path.join(other, "a"), 1000, 1000);
    chmodSync(path.join(other, "a"), 0o600);
    mkdirSync(path.join(other, "empty"));
    assert.deepEqual(packFolder(other, false), packFolder(one, false));
    assert.notDeepEqual(packFolder(folderWith(t, { a: "1", "b/c": "3" }), false), packFolder(one, false));
    chmodSync(path.join(other, "a"), 0o700);
    assert.notDeepEqual(packFolder(other, false), packFolder(one, false));
  });

  for (const [target, expected] of [
    ["../shared.txt", /link leaves the folder/],
    ["gone", /link leads nowhere/],
  ] as const) {
    it(`refuses a link to ${target}`, (t) => {
      const folder = folderWith(t, { "shared.txt": "x", "shop/Pulumi.yaml": "name: shop" });
      symlinkSync(target, path.join(folder, "shop/link"));
      assert.throws(() => packFolder(path.join(folder, "shop"), false), expected);
    });
  }

  it("refuses a folder over the limit, and names the file", (t) => {
    const folder = folderWith(t, { "disk.img": "" });
    truncateSync(path.join(folder, "disk.img"), MAX_BLOB_BYTES);
    assert.throws(() => packFolder(folder, false), /passes 128 MiB at disk.img/);
  });
});
