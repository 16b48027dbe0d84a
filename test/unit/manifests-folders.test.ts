import assert from "node:assert/strict";
import { symlinkSync, truncateSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { MAX_FILE_MIB } from "../../cli/manifests/inputs.ts";
import { customerYaml, folderWith, GIT_SOURCE, load, setYaml, stackYaml } from "../support/manifest-files.ts";

const PROJECT = "name: shop\nruntime: nodejs\n";
const CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\n";

describe("reading a folder", () => {
  it("finds manifests at any depth, and skips programs and other tools' files", async (t) => {
    const folder = folderWith(t, {
      "a.yaml": customerYaml("a"),
      "deep/er/b.YML": customerYaml("b"),
      "shop.yaml": setYaml("shop", "sourceDir: mono\n    repoDir: deploy"),
      "README.md": "# Fleet",
      "package.json": "{}",
      "tsconfig.base.json": "{}",
      ".github/ci.yaml": "on: push",
      "node_modules/x/x.json": "{}",
      "mono/values.yaml": CONFIG_MAP,
      "mono/deploy/Pulumi.yaml": PROJECT,
      "unused/Pulumi.yaml": PROJECT,
      "unused/sample.yaml": customerYaml("sample"),
    });
    const { names, mistakes } = await load(folder);
    assert.deepEqual({ names, mistakes }, { names: ["a", "b", "shop"], mistakes: [] });
  });

  for (const root of [".", "shop"]) {
    it(`finds, from "${root}", the manifests that share a folder with their program`, async (t) => {
      const folder = folderWith(t, {
        "shop/Pulumi.yaml": PROJECT,
        "shop/objects/settings.yaml": CONFIG_MAP,
        "shop/fleet/acme.yaml": customerYaml("acme"),
        "shop/set.yaml": setYaml("shop", "sourceDir: ."),
      });
      const { names, mistakes } = await load(folder, [root]);
      assert.deepEqual({ names, mistakes }, { names: ["acme", "shop"], mistakes: [] });
    });
  }

  it("finds a Stack beside its program, but not one that an uploaded program creates", async (t) => {
    const files = { "Pulumi.yaml": PROJECT, "deploy/stack.yaml": stackYaml("name: app"), "values.yaml": "a: b" };
    assert.deepEqual((await load(folderWith(t, files))).names, ["app"]);
    const { names, archives } = await load(folderWith(t, { ...files, "set.yaml": setYaml("shop", "sourceDir: .") }));
    assert.deepEqual(names, ["shop"]);
    assert.ok(archives[0]!.includes("kind: Stack\n"));
  });

  it("reports a broken manifest beside a program", async (t) => {
    const folder = folderWith(t, { "shop/Pulumi.yaml": PROJECT, "shop/set.yaml": setYaml("shop", "sourceDir: [.") });
    assert.match((await load(folder)).mistakes.join(), /^shop\/set.yaml:\d+:\d+: not valid YAML/);
  });

  it("reports a manifest that lacks its apiVersion", async (t) => {
    const folder = folderWith(t, {
      "Pulumi.yaml": PROJECT,
      "fleet/set.yaml": setYaml("shop", "sourceDir: .."),
      "fleet/acme.yaml": customerYaml("acme").replace(/.*\n/, ""),
    });
    assert.deepEqual((await load(folder, ["fleet"])).mistakes, [
      "fleet/acme.yaml:1:1: apiVersion: this field is required.",
    ]);
  });

  it("reads a file once, however many ways lead to it", async (t) => {
    const folder = folderWith(t, { "sub/a.yaml": customerYaml("a") });
    symlinkSync(folder, path.join(folder, "sub/loop"));
    symlinkSync("sub/a.yaml", path.join(folder, "link.yaml"));
    const { names, mistakes } = await load(folder, [".", "sub", "sub/a.yaml"]);
    assert.deepEqual({ names, mistakes }, { names: ["a"], mistakes: [] });
  });

  it("reports a link that leads nowhere, and reads on", async (t) => {
    const folder = folderWith(t, { "b.yaml": customerYaml("b") });
    symlinkSync("gone.yaml", path.join(folder, "a.yaml"));
    const { names, mistakes } = await load(folder);
    assert.deepEqual({ names, mistakes }, { names: ["b"], mistakes: ["a.yaml: no such file or folder."] });
  });

  it("refuses a file over the limit", async (t) => {
    const folder = folderWith(t, { "dump.json": "" });
    truncateSync(path.join(folder, "dump.json"), MAX_FILE_MIB * 2 ** 20 + 1);
    assert.match((await load(folder)).mistakes.join(), /^dump.json: .*larger than 64 MiB/);
  });
});

it("every mistake is reported at once, at its place", async (t) => {
  const folder = folderWith(t, {
    "a.yaml": `${customerYaml("acme")}---\n${customerYaml("globex", "regions: [a, b]\n  confg: {}")}`,
    "b.yaml": `kind: [\n---\n${customerYaml("acme")}`,
    "c.yaml": setYaml("shop", `${GIT_SOURCE}\n    config:\n      host: \${custmer}.example.com`),
    "d.yaml": setYaml("db", "sourceDir: ./db\n    timeout: 90"),
    "e.yaml": setYaml("web", "sourceDir: ./web"),
    "web/index.ts": "",
  });
  const { mistakes, names } = await load(folder, [".", "missing.yaml"]);
  const expected = [
    /^a.yaml:10:1: spec.homeRegion: required when there are several regions/,
    /^a.yaml:12:3: spec.confg: unknown field. Did you mean "config"\?$/,
    /^b.yaml:\d:\d+: not valid YAML/,
    /^b.yaml:5:13: metadata.name: duplicate name: Customer "acme" is also defined at a.yaml:3:13/,
    /^c.yaml:9:7: spec.template.config.host: unknown placeholder \$\{custmer\}. Did you mean "customer"\?/,
    /^d.yaml:6:5: spec.template.sourceDir: db does not exist/,
    /^d.yaml:7:5: spec.template.timeout: expected a duration such as 90s/,
    /^e.yaml:6:5: spec.template.sourceDir: web has no Pulumi.yaml/,
    /^missing.yaml: no such file or folder/,
  ];
  assert.equal(mistakes.length, expected.length, mistakes.join("\n"));
  expected.forEach((pattern, index) => assert.match(mistakes[index]!, pattern));
  assert.deepEqual(names, ["acme", "web"]);
});

it("an override's folder is packed too, and a missing one is reported at the override", async (t) => {
  const withOverride = (dir: string) =>
    `${setYaml("shop", "sourceDir: a")}  overrides:\n  - match: {}\n    template: { sourceDir: ${dir} }\n`;
  const folder = folderWith(t, {
    "good.yaml": withOverride("b"),
    "bad.yaml": withOverride("c"),
    "a/Pulumi.yaml": "name: a",
    "b/Pulumi.yaml": "name: b",
  });
  assert.deepEqual(
    (await load(folder, ["good.yaml"])).archives.map((tar) => tar.includes("name: b")),
    [false, true],
  );
  const { mistakes } = await load(folder, ["bad.yaml"]);
  assert.match(mistakes.join(), /^bad.yaml:9:17: spec.overrides\[0\].template.sourceDir: c does not exist/);
});

it("editing a customer beside a program leaves the program's archive as it was", async (t) => {
  const archiveWith = async (region: string) => {
    const acme = customerYaml("acme", `regions: [${region}]`);
    const folder = folderWith(t, {
      "Pulumi.yaml": PROJECT,
      "set.yaml": setYaml("shop", "sourceDir: ."),
      "acme.yaml": acme,
    });
    return (await load(folder)).archives[0]!;
  };
  const archive = await archiveWith("us-east-1");
  assert.ok(archive.includes(PROJECT));
  assert.deepEqual(await archiveWith("eu-west-1"), archive);
});
