// One agent for a file of tests, whose calls of the real Pulumi CLI are written down.
import { chmodSync, existsSync, readFileSync } from "node:fs";
import path from "node:path";
import type { Intent } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { AssignedStack } from "./agent-hub.ts";
import { TestAgent, type TestAgentOptions } from "./agent.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { TestRepository, writeFiles, type Files } from "./git.ts";

export type RunBench = Awaited<ReturnType<typeof startRunBench>>;

/** Shows its config's `word` as a secret. */
export const SECRET_WORD = {
  "Pulumi.yaml":
    "name: app\nruntime: yaml\nconfig:\n  word: { type: string, secret: true }\noutputs:\n  word: ${word}\n",
};

export async function startRunBench(options: (folder: string) => TestAgentOptions = () => ({})) {
  const folder = await makeTemporaryFolder("run");
  const { executables, folders } = await ensureTools(["pulumi", "pulumi-kubernetes", "pulumi-yaml"]);
  const callsFile = path.join(folder, "calls");
  const recorder = `#!/bin/sh\nprintf '%s\\n' "$*" >> '${callsFile}'\nexec '${executables.pulumi}' "$@"\n`;
  writeFiles(folder, { "bin/pulumi": recorder });
  chmodSync(path.join(folder, "bin/pulumi"), 0o755);
  const chosen = options(folder);
  const env = { PATH: pathWith([path.join(folder, "bin"), ...folders]), ...chosen.env };
  const agent = await new TestAgent(path.join(folder, "data"), { concurrency: 4, ...chosen, env }).start();

  return {
    folder,
    agent,
    pulumi: { file: executables.pulumi, PATH: pathWith(folders) },
    stop: stopper(folder, () => agent.stop()),
    /** A stack with a repository of its own. It stalls on its first failure. */
    stack(name: string, files: Files, spec: RunSpec = {}, intent: Partial<Intent> = {}) {
      const repository = new TestRepository(path.join(folder, "repositories", name));
      const whole = { source: repository.commit(files), spec: { maxRetries: 0, ...spec }, ...intent };
      const stack = new AssignedStack(agent, name, whole);
      return Object.assign(stack, {
        repository,
        edit: (changes: RunSpec) => stack.change({ spec: { ...stack.assignment.intent.spec, ...changes } }),
        /** The arguments of each call of the CLI for it so far. */
        calls: () =>
          (existsSync(callsFile) ? readFileSync(callsFile, "utf8") : "")
            .split("\n")
            .filter((line) => line.includes(`--stack=${stack.assignment.intent.pulumiStack} `)),
        async revealed(): Promise<JsonObject> {
          const blob = await agent.stacks.outputsBlob(stack.uid);
          return blob ? (JSON.parse(Buffer.from(blob).toString()) as OutputsBlob).revealed : stack.report!.outputs!;
        },
        unlock: (confirmed?: string) => agent.stacks.unlock(stack.uid, confirmed, AbortSignal.timeout(120_000)),
        exported: async () =>
          Buffer.from(await agent.stacks.exportState(stack.uid, AbortSignal.timeout(120_000))).toString(),
      });
    },
  };
}
