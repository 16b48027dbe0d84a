import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { copyLocalFolder } from "../../agent/source/local-folder.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { readGitCredentials } from "../../lib/platform/git-credentials.ts";
import { gitHubApiOf } from "../../lib/platform/github-app.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles, type Files } from "../support/git.ts";
import { filesIn, literal, openSources, tarOf, type TarEntry } from "../support/sources.ts";

/** `allowed` is the agent's --allow-path, and holds `dir`. */
async function setUp(t: TestContext, files: Files = {}) {
  const folder = await makeTemporaryFolder("sources");
  t.after(() => rmSync(folder, { recursive: true }));
  const [allowed, dir] = [path.join(folder, "allowed"), path.join(folder, "allowed", "app")];
  mkdirSync(dir, { recursive: true });
  writeFiles(dir, files);
  const blobs = new Map<string, Buffer>();
  const sources = await openSources(path.join(folder, "cache"), {
    allowPath: [allowed],
    download: (digest) => Promise.resolve().then(() => blobs.get(digest) ?? assert.fail("no such blob")),
  });
  const link = (name: string, target: string) => symlinkSync(target, path.join(dir, name));
  return { folder, allowed, dir, blobs, sources, link, local: { kind: "local", dir } as const };
}

describe("blobs", () => {
  it("makes a Pulumi.yaml of a Program, and retries one that cannot be had", async (t) => {
    const { blobs, sources } = await setUp(t);
    const program = { kind: "program", digest: "p" } as const;
    await assert.rejects(sources.fetch(program), { kind: "passing", message: /^Cannot download the Program: no such/ });
    blobs.set("p", Buffer.from('{"name":"café"}'));
    assert.deepEqual(filesIn(await sources.fetch(program)), { "Pulumi.yaml": '{"name":"café"}' });
  });

  it("unpacks files, and links that stay inside", async (t) => {
    const { blobs, sources } = await setUp(t);
    const entries: TarEntry[] = [
      { path: "./lib/a", content: "text" },
      { path: "app/soft", type: "SymbolicLink", linkpath: "../lib/a" },
      { path: "app/hard", type: "Link", linkpath: "lib/a" },
    ];
    blobs.set("a", tarOf(entries));
    const files = filesIn(await sources.fetch({ kind: "archive", digest: "a" }));
    assert.deepEqual(files, { "lib/a": "text", "app/soft": "-> ../lib/a", "app/hard": "text" });
  });

  const soft = (path: string, linkpath: string): TarEntry => ({ path, linkpath, type: "SymbolicLink" });
  const hard = (path: string, linkpath: string): TarEntry => ({ path, linkpath, type: "Link" });
  const file = (path: string): TarEntry => ({ path, content: "changed" });
  // An archive is unpacked two folders below the test's own.
  const escapes: Record<string, (dir: string) => TarEntry[]> = {
    "a path with ..": () => [file("../../allowed/app/kept")],
    "an absolute path": (dir) => [file(`${dir}/kept`)],
    "a link to a folder": () => [soft("out", "../../allowed/app"), file("out/kept")],
    "an absolute link": (dir) => [soft("out", dir), file("out/kept")],
    "a link to a file": () => [soft("out", "../../allowed/app/kept"), file("out")],
    "links that each look harmless": () => [soft("a", "."), soft("b", "a/a/../.."), file("b/allowed/app/kept")],
    "a hard link": () => [hard("out", "../../allowed/app/kept"), file("out")],
    "an absolute hard link": (dir) => [hard("out", `${dir}/kept`), file("out")],
  };
  for (const [way, entries] of Object.entries(escapes)) {
    it(`refuses an archive that would leave its folder by ${way}`, async (t) => {
      const { folder, dir, blobs, sources } = await setUp(t, { kept: "as it was" });
      blobs.set("a", tarOf(entries(dir)));
      const failure = { kind: "permanent", reason: "ProjectInvalid", message: /outside its folder/ };
      await assert.rejects(sources.fetch({ kind: "archive", digest: "a" }), failure);
      assert.deepEqual(filesIn(dir), { kept: "as it was" });
      assert.deepEqual(readdirSync(path.join(folder, "cache")), ["salt"]);
    });
  }

  it("refuses an archive that is cut short, or is none", async (t) => {
    const { blobs, sources } = await setUp(t);
    blobs.set("short", tarOf([{ path: "a", content: "x".repeat(2000) }]).subarray(0, 1024));
    blobs.set("text", Buffer.from("<html>Sign in</html>"));
    for (const digest of blobs.keys()) await assert.rejects(sources.fetch({ kind: "archive", digest }), /is damaged/);
  });
});

describe("a local folder", () => {
  it("is read each time, and copied to a place that follows from its content", async (t) => {
    const { dir, sources, local } = await setUp(t, { a: "1", "bin/run": "" });
    const first = await sources.fetch(local);
    assert.equal(await sources.fetch(local), first);
    writeFiles(dir, { a: "2" });
    const second = await sources.fetch(local);
    chmodSync(path.join(dir, "bin/run"), 0o555);
    const third = await sources.fetch(local);

    const seen = [first, second, third].map((copy) => [filesIn(copy).a, statSync(`${copy}/bin/run`).mode & 0o777]);
    assert.deepEqual(seen, [
      ["1", 0o644],
      ["2", 0o644],
      ["2", 0o755],
    ]);
  });

  it("leaves out what tools made, and keeps what links mean", async (t) => {
    const made = { "node_modules/a": "", ".git/HEAD": "", "env/pyvenv.cfg": "" };
    const files = { ...made, "lib/a": "a", "../shared/b": "b", "..2026_01_01/Pulumi.yaml": "mounted" };
    const { dir, sources, local, link } = await setUp(t, files);
    link("..data", "..2026_01_01");
    link("Pulumi.yaml", "..data/Pulumi.yaml");
    link("absolute", path.join(dir, "lib/a"));
    link("shared", "../shared");
    link(".#lock", "nowhere");
    const expected = { "Pulumi.yaml": "mounted", absolute: "-> lib/a", "lib/a": "a", "shared/b": "b" };
    assert.deepEqual(filesIn(await sources.fetch(local)), expected);
  });

  it("is refused, with the fix, unless it is a folder that lies wholly under --allow-path", async (t) => {
    const { folder, dir, sources, local, link } = await setUp(t, { "../../private/key": "", file: "" });
    const fetch = (dir: string) => sources.fetch({ kind: "local", dir });
    const refusal = { reason: "SpecInvalid", message: /private.*--allow-path/ };
    await assert.rejects(fetch(path.join(folder, "private")), refusal);
    await assert.rejects(fetch(path.join(dir, "file")), { reason: "SpecInvalid", message: /is no folder/ });
    await assert.rejects(fetch(path.join(dir, "absent")), { kind: "passing", message: /Cannot read .*absent/ });
    link("up", "..");
    await assert.rejects(sources.fetch(local), /leads in a circle/);
    link("key", "../../private/key");
    await assert.rejects(sources.fetch(local), refusal);
  });

  it("is not kept under the digest of content that has since changed", async (t) => {
    const { folder, dir } = await setUp(t, { a: "new" });
    const listed = [{ name: "a", file: path.join(dir, "a"), digest: "of the old" }];
    await assert.rejects(copyLocalFolder(dir, listed, path.join(folder, "copy")), /a changed while it was being read/);
  });
});

describe("a source's fingerprint", () => {
  const files = { "app/main": "", "app/.env": "", "lib/a.ts": "", "lib/a.md": "", "linked/a": "", "docs/a": "" };
  const skip = { repoDir: "/app/", skipUnchanged: true };
  const cases: [string, RunSpec, Files, boolean][] = [
    ["a file elsewhere", skip, { "docs/a": "new", "app2/a": "" }, false],
    ["a file under repoDir", skip, { "app/main": "new" }, true],
    ["a hidden file", skip, { "app/.env": "new" }, true],
    ["a renamed file", skip, { "app/main": null, "app/other": "" }, true],
    ["what a link in repoDir leads to", skip, { "linked/a": "new" }, true],
    ["any file, with no repoDir", { skipUnchanged: true }, { "docs/a": "new" }, true],
    ["a watched folder", { repoDir: "app", watchPaths: ["lib/"] }, { "lib/b": "" }, true],
    ["repoDir, beside watchPaths", { repoDir: "app", watchPaths: ["lib"] }, { "app/main": "new" }, true],
    ["a file that a pattern matches", { repoDir: "app", watchPaths: ["**/*.ts"] }, { "lib/a.ts": "new" }, true],
    ["a file that no pattern matches", { repoDir: "app", watchPaths: ["**/*.ts"] }, { "lib/a.md": "new" }, false],
  ];
  for (const [what, spec, changes, doesChange] of cases) {
    it(`${doesChange ? "changes" : "does not change"} with ${what}`, async (t) => {
      const { dir, sources, local, link } = await setUp(t, files);
      link("app/link", "../linked");
      const before = await sources.fingerprint(local, spec);
      writeFiles(dir, changes);
      const after = await sources.fingerprint(local, spec);
      assert.ok(before && after);
      assert.equal(before !== after, doesChange);
    });
  }

  it("is absent unless asked for, and if a watched path matches nothing", async (t) => {
    const { sources, local } = await setUp(t, files);
    for (const spec of [{ repoDir: "app" }, { skipUnchanged: false }, { watchPaths: ["lib", "libz"] }]) {
      assert.equal(await sources.fingerprint(local, spec), undefined);
    }
  });
});

describe("Git credentials", () => {
  const read = (access: RunSpec, secret: Record<string, string> = {}) =>
    readGitCredentials(access, {
      resolve: (ref) => Promise.resolve(ref.literal!.value),
      data: () => Promise.resolve(secret),
    });
  const value = literal("1");

  it("are tried in the operator's order", async () => {
    const basicAuth = { userName: value, password: value };
    const githubApp = { appID: value, installationID: value, privateKey: value };
    const withToken = { basicAuth, githubApp, accessToken: literal("token") };
    const secret = { username: "ann", password: "word" };
    const found = await Promise.all([
      read({ gitAuth: { ...withToken, sshAuth: { sshPrivateKey: value } } }),
      read({ gitAuth: withToken }),
      read({ gitAuth: { basicAuth, githubApp } }),
      read({ gitAuthSecret: "git" }, { ...secret, accessToken: "token", sshPrivateKey: "key" }),
      read({ gitAuthSecret: "git" }, { ...secret, accessToken: "token" }),
      read({ gitAuthSecret: "git", gitAuth: withToken }, secret),
    ]);
    const names = found.map((one) => (one?.kind === "basic" ? `${one.userName}:${one.password}` : one?.kind));
    assert.deepEqual(names, ["ssh", "git:token", "github-app", "ssh", "git:token", "ann:word"]);
  });

  it("are refused, and not quoted, if they are missing or have several lines", async () => {
    await assert.rejects(read({ gitAuthSecret: "git" }, { token: "x" }), /Secret git holds no Git credentials/);
    const message = "The Git access token has more than one line. Store the value alone.";
    await assert.rejects(read({ gitAuth: { accessToken: literal("one\ntwo") } }), { message });
  });

  it("of a GitHub App go to the API of the repository's own host", () => {
    const origins = ["https://github.com", "https://acme.ghe.com", "https://github.com.example.com:8443"];
    const apis = ["https://api.github.com", "https://api.acme.ghe.com", "https://github.com.example.com:8443/api/v3"];
    assert.deepEqual(origins.map(gitHubApiOf), apis);
  });
});
