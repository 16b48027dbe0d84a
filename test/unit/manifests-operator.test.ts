import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stringify } from "yaml";
import { GIT_SOURCE, loadText, programYaml, setYaml, stackYaml } from "../support/manifest-files.ts";

const SPEC = { stack: "dev", programRef: { name: "hello" } };
const secretYaml = (data: string) =>
  `apiVersion: v1\nkind: Secret\nmetadata: { name: token, namespace: team }\nstringData:\n  ${data}\n`;

describe("the operator's manifests", () => {
  it("are read from a List as kubectl prints it, without their status", async () => {
    const metadata = {
      name: "app",
      namespace: "team",
      annotations: { "kubectl.kubernetes.io/last-applied-configuration": '{"spec":{"a":"${b}"}}\n' },
      creationTimestamp: "2026-01-01T10:00:00Z",
      finalizers: ["finalizer.stack.pulumi.com"],
      generation: 3,
      managedFields: [{ fieldsV1: { "f:spec": { ".": {} } } }],
      resourceVersion: "812",
    };
    const stack = { apiVersion: "pulumi.com/v1alpha1", kind: "Stack", metadata, spec: SPEC };
    const program = { apiVersion: "pulumi.com/v1", kind: "Program", metadata, program: { outputs: { a: "${b}" } } };
    const items = [stack, program].map((item) => ({ ...item, status: { outputs: { password: "[secret]" } } }));
    for (const kind of ["List", "StackList"]) {
      const list = { apiVersion: "v1", items, kind, metadata: { resourceVersion: "" } };
      const { manifests, mistakes, warnings } = await loadText(stringify(list, { aliasDuplicateObjects: false }));
      assert.deepEqual({ manifests, mistakes, warnings }, { manifests: [stack, program], mistakes: [], warnings: [] });
    }
  });

  it("may have the blank and empty fields that templates leave", async () => {
    const blanks = `envRefs:\n  commit: ""\n  backend: ""\n  workspaceTemplate: { spec: { env: } }\n  config: { a: "", b: [~], c: }`;
    const { specs, mistakes } = await loadText(
      `${stackYaml("name: app, namespace: '', creationTimestamp: null", blanks)}---\n` +
        programYaml("name: hello", "variables:\n  resources: { a: { type: t, options: } }"),
    );
    assert.deepEqual(mistakes, []);
    assert.deepEqual(specs, [
      { ...SPEC, workspaceTemplate: { spec: {} }, config: { a: "", b: [null] } },
      { resources: { a: { type: "t" } } },
    ]);
  });

  const values: [written: string, value: unknown, isWarnedOf: boolean][] = [
    ["yes", true, true],
    ["Off", false, true],
    ["n", false, true],
    ["0644", 420, true],
    ["089", 89, true],
    ["-0x1F", -31, true],
    ["0b11", 3, true],
    ["1_000", 1000, true],
    ["1.10", 1.1, true],
    ["1e3", 1000, true],
    ["3", 3, false],
    ["'no'", "no", false],
    ["!!str 0644", "0644", false],
    ["yEs", "yEs", false],
    ["_1", "_1", false],
    ["1.2.3", "1.2.3", false],
    ["12:30", "12:30", false],
    ["2026-01-01", "2026-01-01", false],
    ["12345678901234567891", "12345678901234567891", false],
  ];
  for (const [written, value, isWarnedOf] of values) {
    it(`have ${JSON.stringify(value)} where they say ${written}`, async () => {
      const { specs, warnings } = await loadText(
        `${stackYaml("name: a", `config:\n    v: ${written}`)}---\n${programYaml("name: b", `outputs:\n    v: ${written}`)}`,
      );
      assert.deepEqual(specs, [{ ...SPEC, config: { v: value } }, { outputs: { v: value } }]);
      assert.equal(warnings.length, isWarnedOf ? 2 : 0);
      if (isWarnedOf) assert.match(warnings[0]!, /^<stdin>:8:5: spec.config.v: this is read as .* in quotes/);
    });
  }

  it("keep the spelling of what can only be text, and take yes for true", async () => {
    const { specs, warnings } = await loadText(stackYaml("name: no", "secrets: { a: 0123, b: on }\n  refresh: yes"));
    assert.deepEqual([specs, warnings], [[{ ...SPEC, secrets: { a: "0123", b: "on" }, refresh: true }], []]);
  });

  it("share a name only across kinds, namespaces and clusters", async () => {
    const elsewhere = ["namespace: team", "annotations: { stackfleet.dev/cluster: eu1 }"];
    const distinct = [
      stackYaml("name: a"),
      programYaml("name: a"),
      ...elsewhere.map((at) => stackYaml(`name: a, ${at}`)),
    ];
    const { names, mistakes } = await loadText([...distinct, stackYaml("name: a, namespace: default")].join("---\n"));
    assert.deepEqual([names.length, mistakes.length], [4, 1]);
    assert.match(mistakes[0]!, /duplicate name: Stack "default\/a" is also defined at <stdin>:3:13/);
  });

  it("take --namespace where they name none, and refuse it where they name another", async () => {
    const { manifests } = await loadText(
      `${stackYaml("name: a")}---\n${programYaml("name: b, namespace: team")}`,
      "team",
    );
    assert.deepEqual(
      manifests.map(({ metadata }) => metadata),
      ["a", "b"].map((name) => ({ name, namespace: "team" })),
    );
    const { mistakes } = await loadText(stackYaml("name: a, namespace: other"), "team");
    assert.match(mistakes.join(), /^<stdin>:3:22: metadata.namespace: it is not --namespace team/);
  });
});

describe("other kinds", () => {
  it("are skipped by name, also in a List", async () => {
    const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: "system:x" } };
    const workspace = { apiVersion: "auto.pulumi.com/v1alpha1", kind: "Workspace", spec: { config: { a: "007" } } };
    const list = JSON.stringify({ apiVersion: "v1", kind: "List", items: [role, workspace] });
    const { names, mistakes, warnings, skipped } = await loadText(
      [secretYaml("config: 007"), stackYaml("name: app"), list].join("---\n"),
    );
    assert.deepEqual([names, mistakes, warnings], [["app"], [], []]);
    assert.deepEqual(
      skipped.map((line) => line.replace(/:\d+: (.*) is skipped.*/, " $1")),
      ['<stdin>:1 Secret "team/token"', '<stdin>:15 ClusterRole "system:x"', "<stdin>:15 Workspace"],
    );
  });

  it("are not enough", async () => {
    assert.match((await loadText(secretYaml("a: b"))).mistakes.join(), /^<stdin>: no manifests/);
  });

  const typos: [from: string, to: string, expected: RegExp][] = [
    ["kind: Stack", "kind: Stak", /kind: unknown kind "Stak". Did you mean "Stack"/],
    ["kind: Stack", "kind: stack", /kind: unknown kind "stack". Did you mean "Stack"/],
    ["pulumi.com/v1", "pulumi.io/v1", /apiVersion: expected pulumi.com\/v1 or pulumi.com\/v1alpha1/],
    ["pulumi.com/v1", "pulumi.com/v2", /apiVersion: expected pulumi.com\/v1/],
    ["pulumi.com/v1\nkind: Stack", "stackfleet.dev/v1\nkind: Secret", /kind: unknown kind "Secret"/],
    ["apiVersion", "apiversion", /apiversion: unknown field. Did you mean "apiVersion"/],
  ];
  for (const [from, to, expected] of typos) {
    it(`do not include ${JSON.stringify(to)}`, async () => {
      const { mistakes, skipped } = await loadText(stackYaml("name: app").replace(from, to));
      assert.match(mistakes.join(), expected);
      assert.deepEqual(skipped, []);
    });
  }
});

describe("no message quotes a secret", () => {
  const unquoted = ["!hunter2", "!x!hunter2", "*hunter2", "|hunter2", '"\\xhunter2"', '"a" hunter2', "]hunter2"];
  const lines = [...unquoted.map((value) => `a: ${value}`), "hunter2: 1\n  hunter2: 2", "hunter2: {{ x }}"];
  const fields = [
    "secrets: hunter2",
    "secrets: { a:hunter2 }",
    "secrets: { a: b,hunter2 }",
    "secrets: [hunter2]",
    "secretsRef: { a: hunter2 }",
    "secretsRef: { config: { type: Literal, literal: hunter2 } }",
    "secretPaths: { a: hunter2 }",
    "envRefs: { A: { type: Literal, literal: { value: a,hunter2 } } }",
    "gitAuth: { accessToken: hunter2 }",
    "workspaceTemplate: { spec: { env: [A=hunter2] } }",
  ];
  const texts = [
    ...lines.map(secretYaml),
    ...fields.flatMap((field) => [stackYaml("name: a", field), setYaml("a", `${GIT_SOURCE}\n    ${field}`)]),
    setYaml("a", `${GIT_SOURCE}\n    secrets: { a: "\${hunter2}" }`),
    secretYaml("a: hunter2").replace("apiVersion: v1\n", ""),
  ];
  it("that is mistyped, in a Secret, a Stack or a set", async () => {
    for (const text of texts) {
      const { mistakes, warnings, skipped } = await loadText(text);
      assert.match(mistakes.join(), /^<stdin>:\d+:\d+: /, text);
      assert.doesNotMatch([mistakes, warnings, skipped].join(), /hunt/, text);
    }
  });

  it("that looks like a number", async () => {
    const { mistakes, warnings } = await loadText(setYaml("a", `${GIT_SOURCE}\n    secrets: { config: 007 }`));
    assert.deepEqual([mistakes, warnings], [[], []]);
  });
});
