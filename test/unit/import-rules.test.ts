import assert from "node:assert/strict";
import path from "node:path";
import { it } from "node:test";
import { Linter, type Rule } from "eslint";
import { packageRoot } from "../../lib/platform/installation.ts";

const { layers } = (await import(path.join(packageRoot, "scripts/eslint-layers.js"))) as { layers: Rule.RuleModule };

const cases: [file: string, code: string, isAllowed: boolean][] = [
  ["hub/api/a.js", 'import "../../lib/platform/log.ts"', true],
  ["hub/api/a.js", 'import "../../agent/main.ts"', false],
  ["agent/run/a.js", 'export * from "../../hub/hub.ts"', false],
  ["hub/plan/a.js", 'import "../store/store.ts"', false],
  ["hub/rollout/a.js", 'import "node:fs"', false],
  ["lib/model/a.js", 'import "../platform/files.ts"', false],
  ["lib/tools/a.js", 'import "../../proto/errors.ts"', false],
  ["proto/a.js", 'import "../lib/platform/log.ts"', false],
  ["sdk/a.js", 'import "../lib/model/intent.ts"', false],
  ["sdk/naming/a.js", 'import "../placement.ts"', false],
  ["lab/a.js", 'import "../cli/main.ts"', false],
  ["cli/a.js", 'import "../hub/main.ts"', false],
  ["cli/a.js", 'await import("../hub/main.ts")', true],
  ["cli/a.js", 'await import("../hub/store/store.ts")', false],
];

for (const [file, code, isAllowed] of cases) {
  it(`${file} ${isAllowed ? "may" : "may not"} ${code}`, () => {
    const config = { plugins: { stackfleet: { rules: { layers } } }, rules: { "stackfleet/layers": "error" } } as const;
    const messages = new Linter({ cwd: packageRoot }).verify(code, config, path.join(packageRoot, file));
    assert.deepEqual(
      messages.map(({ ruleId }) => ruleId),
      isAllowed ? [] : ["stackfleet/layers"],
    );
  });
}
