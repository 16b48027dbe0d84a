import assert from "node:assert/strict";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { readTargets } from "../../cli/client/targets.ts";
import type { ObjectFlags } from "../../cli/flags.ts";
import { readSecretValue } from "../../cli/secret.ts";
import { customerYaml, folderWith, programYaml, stackYaml } from "../support/manifest-files.ts";

describe("what delete is given", () => {
  const targetsOf = async (...args: Parameters<typeof readTargets>) =>
    (await readTargets(...args)).map(({ kind, name }) => `${kind} ${name}`);

  const cases: [text: string, flags: ObjectFlags, expected: string | RegExp][] = [
    ["StackSet/shop", {}, "set shop"],
    ["customers/acme", {}, "customer acme"],
    ["stack/app", {}, "stack default.app"],
    ["stack/team.app", {}, "stack team.app"],
    ["stack/team.app/eu1", {}, "stack team.app/eu1"],
    ["stack/my.app", { namespace: "team", cluster: "eu1" }, "stack team.my.app/eu1"],
    ["program/hello", { cluster: "eu1" }, "program default.hello/eu1"],
    ["stack/team.app/eu1", { cluster: "us1" }, /names its namespace and cluster/],
    ["stack/baseline/eu1", {}, /stop selecting it/],
    ["stack/shop/acme/eu", {}, /stop selecting it/],
    ["program/team.hello/eu1", {}, "program team.hello/eu1"],
    ["set/shop", { cluster: "eu1" }, /--cluster .* does not limit a set/],
    ["customer/acme", { namespace: "team" }, /--namespace .* does not limit a set or a customer/],
  ];
  for (const [text, flags, expected] of cases) {
    it(`${text} ${JSON.stringify(flags)}`, async () => {
      if (typeof expected === "string") assert.deepEqual(await targetsOf([text], flags), [expected]);
      else await assert.rejects(targetsOf([text], flags), { code: "invalid", message: expected });
    });
  }

  it("files, in which a Stack's own cluster comes before the flag's", async (t) => {
    const folder = folderWith(t, {
      "a.yaml": stackYaml("name: a, annotations: { stackfleet.dev/cluster: us1 }"),
      "b.yaml": `${stackYaml("name: b, namespace: team")}---\n${programYaml("name: hello")}`,
    });
    assert.deepEqual(await targetsOf([], { filename: [folder], cluster: "eu1" }), [
      "stack default.a/us1",
      "stack team.b/eu1",
      "program default.hello/eu1",
    ]);
    const filename = [folderWith(t, { "c.yaml": customerYaml("acme") })];
    await assert.rejects(targetsOf([], { filename, cluster: "eu1" }), /does not limit/);
  });
});

describe("a secret's file", () => {
  const read = (t: TestContext, content: string | Buffer, keepNewline?: boolean) =>
    readSecretValue(path.join(folderWith(t, { value: content }), "value"), keepNewline);

  it("loses its byte-order mark and, if it has one line, its line end", async (t) => {
    for (const content of [" pä$${x} ", " pä$${x} \n", "\ufeff pä$${x} \r\n", " pä$${x} \n\n"])
      assert.equal(await read(t, content), " pä$${x} ");
  });

  it("keeps the line ends of several lines, and of one when asked", async (t) => {
    assert.equal(await read(t, "BEGIN\r\nkey\r\nEND\r\n"), "BEGIN\r\nkey\r\nEND\r\n");
    assert.equal(await read(t, "one\n", true), "one\n");
  });

  it("is refused if it is empty, not UTF-8 text, too large or missing", async (t) => {
    const refused: [string | Buffer, RegExp][] = [
      ["\n", /value: it is empty/],
      [Buffer.from("pä", "latin1"), /not UTF-8 text/],
      [Buffer.from("pw", "utf16le"), /not UTF-8 text/],
      ["x".repeat(2 ** 20 + 1), /larger than 1 MiB/],
    ];
    for (const [content, message] of refused) await assert.rejects(read(t, content), { code: "invalid", message });
    await assert.rejects(readSecretValue(path.join(folderWith(t, {}), "gone")), /gone: no such file/);
  });
});
