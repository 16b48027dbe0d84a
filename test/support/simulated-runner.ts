// SIMULATED: stands in for Pulumi, so that tests of the hub can have many stacks and decide how each run ends.
import { once } from "node:events";
import { StackFailure, type Proposal, type Runner, type Task, type UpResult } from "../../agent/schedule/runner.ts";
import { AGENT_VOLUME, type Intent } from "../../lib/model/intent.ts";
import { digestOf, type JsonObject } from "../../lib/model/json.ts";
import type { Source } from "../../lib/model/source.ts";
import type { RunSpec } from "../../lib/model/template.ts";

export interface SimulatedRun {
  id: string;
  cluster?: string;
  spec: RunSpec;
  operation: "up" | "destroy";
  config: JsonObject;
}

/** What the simulated runners of a fleet have done, and the test's hold on them. */
export class SimulatedWorld {
  /** In the order of their starts. */
  readonly runs: SimulatedRun[] = [];
  /** The config of each stack that has resources, by id. */
  readonly deployed = new Map<string, JsonObject>();
  readonly #holds = new Map<string, PromiseWithResolvers<void>>();

  /** What every stack's exported state holds. */
  state: object = {};

  /** The previews that have begun, and the ids of those that have not ended. */
  readonly previews: { id: string; intent: Intent }[] = [];
  readonly previewing = new Set<string>();

  /** The look-ups that agents were asked for, and the pin that they answer with. */
  readonly lookUps: { cluster: string; source: Source; namespace?: string }[] = [];
  nextPin = "c".repeat(40);

  pin(cluster: string, source: Source, namespace?: string): Promise<string> {
    this.lookUps.push({ cluster, source, namespace });
    return Promise.resolve(this.nextPin);
  }

  /** Keeps this stack's runs and previews from ending until the returned function is called. */
  hold(id: string): () => void {
    const hold: PromiseWithResolvers<void> = Promise.withResolvers();
    this.#holds.set(id, hold);
    return () => {
      this.#holds.delete(id);
      hold.resolve();
    };
  }

  /** The ids of the runs since the last call. */
  takeRuns(): string[] {
    return this.runs.splice(0).map(({ id, operation }) => (operation === "up" ? id : `destroy ${id}`));
  }

  /** Config steers a run: `fail` and `failDestroy` stall it, `outputs`, `secret` and `padding` shape its outputs, and it ends with `say`. */
  runner(clusterUid: string): Runner {
    const perform = async (task: Task, operation: SimulatedRun["operation"]) => {
      const { intent, signal } = task;
      const [id, config] = [idOf(intent), intent.spec.config ?? {}];
      const run = task.beginRun(operation);
      await run.remember({ touched: true, deployed: true });
      this.runs.push({ id, cluster: intent.cluster, operation, config, spec: intent.spec });
      run.log(`simulated ${operation} of ${id}\n`);
      const hold = this.#holds.get(id);
      if (hold && !signal.aborted) await Promise.race([hold.promise, once(signal, "abort")]);
      signal.throwIfAborted();
      const words = typeof config.say === "string" ? config.say : "";
      run.log(words);
      if (config[operation === "up" ? "fail" : "failDestroy"] === true) {
        throw new StackFailure(
          "permanent",
          operation === "up" ? "UpdateFailed" : "DestroyFailed",
          `${id} was told to fail${words}`,
        );
      }
      if (operation === "up") this.deployed.set(id, config);
      else this.deployed.delete(id);
      return config;
    };
    return {
      propose: ({ spec, pulumiStack }): Promise<Proposal> =>
        Promise.resolve({
          binding: { clusterUid, backend: spec.backend ?? AGENT_VOLUME, project: "simulated", stack: pulumiStack },
          passphrase: `passphrase of ${pulumiStack}`,
        }),
      async up(task): Promise<UpResult> {
        const { outputs = {}, secret = false, padding = 0 } = await perform(task, "up");
        const plain = { padding: "x".repeat(Number(padding)), ...(outputs as JsonObject) };
        if (secret === false) return { outputs: { masked: plain } };
        // Made here, so that the value itself is in no manifest.
        const password = `canary-password${secret === true ? "" : JSON.stringify(secret)}`;
        return { outputs: { masked: { ...plain, password: "[secret]" }, revealed: { ...plain, password } } };
      },
      // Each config key that differs stands for an object, named after the customer and with a suffix of its own.
      preview: async ({ intent, signal }) => {
        const [id, config] = [idOf(intent), intent.spec.config ?? {}];
        this.previews.push({ id, intent });
        this.previewing.add(id);
        const hold = this.#holds.get(id);
        if (hold && !signal.aborted) await Promise.race([hold.promise, once(signal, "abort")]);
        this.previewing.delete(id);
        if (config.fail === true) throw new StackFailure("own", "PreviewFailed", `${id} was told to fail`);
        const keys = Object.keys(config).filter((key) => config[key] !== this.deployed.get(id)?.[key]);
        const nameOf = (key: string) => `${key}-${intent.customer}-1${digestOf(id).slice(0, 5)}`;
        return { changes: keys.map((key) => ({ op: "update", kind: "ConfigMap", name: nameOf(key), properties: [] })) };
      },
      exportState: ({ binding }) =>
        Promise.resolve(Buffer.from(JSON.stringify({ simulated: binding.stack, ...this.state }))),
      unlock: (_target, confirmed) => Promise.resolve(confirmed === "a simulated lock" ? "" : "a simulated lock"),
      destroy: async (task) => {
        if (!task.intent.spec.preview) await perform(task, "destroy");
      },
    };
  }
}

/** As the stack's id, for a set with `per: customer-region` or `per: cluster`. */
function idOf({ set, customer, region, cluster }: Intent): string {
  return (customer === undefined ? [set?.split("@")[0], cluster] : [set, customer, region]).join("/");
}
