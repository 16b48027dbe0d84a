import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { after, describe, it } from "node:test";
import fc from "fast-check";
import type { FieldPath } from "../../lib/model/fields.ts";
import { canonicalJson, mergePatch, type JsonObject } from "../../lib/model/json.ts";
import { findCluster, settingsOf } from "../../provider/cluster/settings.ts";
import type { Edit } from "../../provider/fields/edit.ts";
import { NOTHING, plans, type Plan } from "../../provider/fields/plan.ts";
import { Shape } from "../../provider/fields/shape.ts";
import { ignoredBy } from "../../provider/inputs/ignored.ts";
import { checkedInputs, readInputs } from "../../provider/inputs/inputs.ts";
import { parseYamlText } from "../../provider/inputs/yaml-text.ts";
import { secret, UNKNOWN } from "../../provider/plugin/values.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";

const PATCH = "urn:pulumi:s::p::a:b:Parent$stackfleet:index:ObjectPatch::x";
const APPLY = "urn:pulumi:s::p::stackfleet:index:ObjectApply::x";
const target = { apiVersion: "v1", kind: "ConfigMap", name: "a" };
const folder = await makeTemporaryFolder("provider-inputs");
after(stopper(folder, () => Promise.resolve()));

describe("YAML text", () => {
  const plain = "data:\n  file: |\n    one\n\n      two\n";
  const forms = {
    "Windows line ends and a byte-order mark": `\ufeff${plain.replaceAll("\n", "\r\n")}`,
    "empty documents": `---\n# Source: chart\n---\n${plain}---\n`,
    "a program's indentation": `\n${`---\n${plain}`.replace(/^(?=.)/gm, "    ")}  `,
    "a program's tabs": `\n${plain.replace(/^(?=.)/gm, "\t\t")}\t`,
    "a directive": `%YAML 1.1\n---\n${plain}...\n`,
    "JSON with tabs": JSON.stringify({ data: { file: "one\n\n  two\n" } }, null, "\t"),
  };
  for (const [form, text] of Object.entries(forms)) {
    it(`is read with ${form}`, () =>
      assert.deepEqual(parseYamlText("patch", text), { data: { file: "one\n\n  two\n" } }));
  }

  it("has kubectl's numbers and booleans, and keeps keys and dates as they are written", () => {
    const text = "base: &b { mode: 0644, on: yes }\nuse: { <<: *b, 010: '0644', 1.10: 2024-01-02, time: 12:30 }";
    const expected = { mode: 420, on: true, "010": "0644", "1.10": "2024-01-02", time: "12:30" };
    assert.deepEqual((parseYamlText("patch", text) as JsonObject).use, expected);
  });

  it("is refused without being quoted", () => {
    const mistakes = {
      "a: 1\nb: @hunter2": /not valid YAML at line 2, column 4/,
      "a: hunter2\na: 2": /duplicate key/,
      "a: !hunter2": /in quotes/,
      "a: *hunter2": /alias/,
      "a: hunter2\n---\nb: 2": /2 YAML documents/,
      "# hunter2": /is empty/,
    };
    for (const [text, cause] of Object.entries(mistakes)) {
      assert.throws(
        () => parseYamlText("patch", text),
        ({ message }: Error) => cause.test(message) && !message.includes("hunter2"),
      );
    }
  });
});

describe("inputs", () => {
  it("name what is wrong with them", () => {
    const mistakes: [string, JsonObject, RegExp][] = [
      [PATCH, { target }, /patch: this field is required/],
      [PATCH, { target, patch: {}, skipWait: true }, /skipWait: unknown field. Did you mean "skipAwait"/],
      [PATCH, { target: { ...target, name: "shop/a" }, patch: {} }, /target.name: .*namespace has a field of its own/],
      [PATCH, { target: { ...target, name: ".." }, patch: {} }, /target.name: expected a name/],
      [PATCH, { target, patch: "patch.yaml" }, /For a file, give its text/],
      [PATCH, { target, patch: [], type: "merge" }, /has the type "json"/],
      [PATCH, { target, patch: {}, type: "json" }, /must be a list of operations/],
      [PATCH, { target, patch: [{ op: "add", path: "spec.replicas", value: 1 }] }, /patch\[0\] needs a "path"/],
      [PATCH, { target, patch: [{ op: "add", path: "/a" }] }, /needs a "value"/],
      [PATCH, { target, patch: {}, timeout: "5" }, /timeout: expected a duration/],
      [PATCH, { target, patch: {}, waitFor: "Ready" }, /condition=Ready/],
      [
        APPLY,
        { manifest: { apiVersion: "v1", kind: "Pod", metadata: {} } },
        /manifest.metadata.name: this field is required/,
      ],
      [APPLY, { manifest: { apiVersion: "v1", kind: "List", items: [] } }, /a resource for each/],
    ];
    for (const [urn, inputs, message] of mistakes) assert.throws(() => readInputs(urn, inputs), message);
  });

  it("may be unknown", () => {
    const { target: known, edit } = readInputs(PATCH, { target, patch: {}, type: UNKNOWN, timeout: UNKNOWN });
    assert.deepEqual([known?.name, edit], ["a", undefined]);
    assert.equal(readInputs(APPLY, { manifest: UNKNOWN }).target, undefined);
  });

  it("hide a Secret's values, and not its name", () => {
    const head = { apiVersion: "v1", kind: "Secret", metadata: { name: UNKNOWN } };
    const stringData = { password: "hunter2" };
    assert.deepEqual(checkedInputs(APPLY, { manifest: { ...head, stringData } }), {
      manifest: { ...head, stringData: secret(stringData) },
    });
    const text = JSON.stringify({ ...head, stringData });
    assert.deepEqual(checkedInputs(APPLY, { manifest: text }), { manifest: secret(text) });
    assert.deepEqual(checkedInputs(PATCH, { target, patch: { data: {} } }), { target, patch: { data: {} } });
  });

  it("are ignored by the program's own indexes", () => {
    const edit = { style: "apply" as const, body: { items: [{ name: "a" }, { name: "b" }] } };
    const item = (name: string): FieldPath => ["items", { key: { name } }, "image"];
    const ignoring = (pattern: string) => [item("a"), item("b"), ["labels", "a.b/c"]].map(ignoredBy([pattern], edit));
    assert.deepEqual(ignoring("manifest.items[1].image"), [false, true, false]);
    assert.deepEqual(ignoring("manifest.items[*]"), [true, true, false]);
    assert.deepEqual(ignoring('manifest.labels["a.b/c"]'), [false, false, true]);
    assert.deepEqual(ignoring("timeout"), [false, false, false]);
  });
});

describe("a provider's kubeconfig", () => {
  it("is merged from several files, and never falls back when one was given", async () => {
    const [first, second] = [path.join(folder, "first"), path.join(folder, "second")];
    const contexts = ["us", "eu"].map((name) => ({ name, context: { cluster: name, namespace: name } }));
    const clusters = ["us", "eu"].map((name) => ({ name, cluster: { server: name, "certificate-authority": "ca" } }));
    await writeFile(first, JSON.stringify({ "current-context": "us", contexts }));
    await writeFile(second, JSON.stringify({ "current-context": "eu", clusters }));
    const kubeconfig = [first, path.join(folder, "absent"), second].join(path.delimiter);
    const { cluster, namespace } = await findCluster({ kubeconfig });
    assert.deepEqual([cluster, namespace], [{ server: "us", "certificate-authority": path.join(folder, "ca") }, "us"]);
    assert.equal((await findCluster({ kubeconfig, context: "eu" })).cluster.server, "eu");
    await assert.rejects(findCluster({ kubeconfig, context: "ap" }), /no context "ap"/);
    await assert.rejects(
      findCluster({ kubeconfig: "aHVudGVyMg" }),
      /kubeconfig is neither YAML text nor the path of a file\.$/,
    );
    assert.throws(() => settingsOf({ kubeconfig: "" }), /kubeconfig is empty/);
  });
});

describe("a list that declares no keys", () => {
  const shape = new Shape();
  const restored = (original: JsonObject[], ours: JsonObject, later: JsonObject[]) => {
    const edit: Edit = { style: "json", body: [{ op: "add", path: "/list/-", value: ours }] };
    const [plan] = plans({ list: original }, NOTHING, { edit, shape });
    const [{ desired, leftAlone }] = plans({ list: later }, plan!.undoFor(plan!.desired), { shape }) as [Plan];
    return [desired.list, leftAlone];
  };
  const [ours, theirs] = [
    { name: "app", role: "a" },
    { name: "app", role: "b" },
  ];

  it("tells namesakes apart by their namespaces", () => {
    const [one, two, three] = ["one", "two", "three"].map((namespace) => ({ name: "app", namespace }));
    assert.deepEqual(restored([one!], two!, [three!, one!, two!]), [[three, one], []]);
  });

  it("is left alone once it has two items that may be the patch's", () => {
    for (const later of [
      [ours, theirs],
      [theirs, ours],
      [{ ...theirs, namespace: "x" }, ours],
    ]) {
      assert.deepEqual(restored([], ours, later), [later, [["list"]]]);
    }
  });
});

describe("any series of edits", () => {
  it("gives what the last alone would, and is undone", () => {
    const key = fc.constantFrom("a", "b", "c");
    const leaf = fc.oneof(key, fc.array(key, { maxLength: 2 }));
    const items = fc.uniqueArray(fc.record({ name: key, value: leaf }, { requiredKeys: ["name"] }), {
      selector: ({ name }) => name,
    });
    const map = (...values: fc.Arbitrary<unknown>[]) =>
      fc.dictionary(key, fc.oneof(...values)) as fc.Arbitrary<JsonObject>;
    const tree = (...more: fc.Arbitrary<unknown>[]) =>
      map(leaf, items, ...more, map(leaf, items, ...more, map(leaf, ...more)));
    fc.assert(
      fc.property(tree(), fc.array(tree(fc.constant(null)), { maxLength: 3 }), (original, bodies) => {
        let [live, undo] = [original, NOTHING];
        for (const body of [...bodies, undefined]) {
          const [plan] = plans(live, undo, { edit: body && { style: "merge", body }, shape: new Shape() });
          [live, undo] = [plan!.desired, plan!.undoFor(plan!.desired)];
          assert.equal(canonicalJson(live), canonicalJson(mergePatch(original, body ?? {})));
        }
      }),
      { numRuns: 500, seed: 7 },
    );
  });
});
