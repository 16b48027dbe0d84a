import { messageOf } from "../../lib/model/errors.ts";
import { canonicalJson } from "../../lib/model/json.ts";
import type { OutputsBlob, Report } from "../../lib/model/report.ts";
import type { Pass } from "./context.ts";
import { eventsBetween, recordEvent, type StackEvent } from "./events.ts";
import { pathOf, updateName, type Obstacle, type StackObject, type StackStatus } from "./objects.ts";
import { createOutputSecret, pruneOutputSecrets } from "./output-secret.ts";
import { layOutOutputs } from "./outputs.ts";
import { readSpec } from "./spec.ts";
import { statusOf } from "./status.ts";

/** Writes all that the cluster is told about one Stack: its outputs' Secret, its status and its events. */
export class Publisher {
  /** The update whose Secret is known to exist, and what the status shows of its outputs. */
  #outputs: { update: string; shown: StackStatus["outputs"]; isPruned: boolean } | undefined;
  #warnedGeneration = 0;

  /** The Secret comes first, so that whoever has waited for Ready finds it. */
  async publishOutputs(pass: Pass): Promise<void> {
    const { kube, stack, slot, signal } = pass;
    const { report } = slot;
    if (report?.lastRun?.operation !== "up" || report.lastRun.result !== "succeeded") return;
    const update = updateName(stack, report.lastRun);
    if (update === this.#outputs?.update) return;
    const outputs = layOutOutputs(await readOutputs(pass, report));
    await createOutputSecret(kube, stack, update, outputs, signal);
    this.#outputs = { update, shown: outputs.status, isPruned: false };
    const { warning: message } = outputs;
    if (message) await tell(pass, { type: "Warning", reason: "OutputsLeftOut", message, occasion: update });
  }

  /** Gives the Stack as it is afterwards. The write fails if the Stack has changed, so no status outlives its cause. */
  async publishStatus(pass: Pass, obstacle: Obstacle | undefined): Promise<StackObject> {
    const { kube, stack, slot, signal } = pass;
    const { held, report } = slot;
    const outputs = this.#outputs;
    const run = report?.lastRun;
    // A run that has ended during this pass is for the next one, which it has already asked for.
    const hasUnpublished =
      run?.operation === "up" && run.result === "succeeded" && updateName(stack, run) !== outputs?.update;
    if (hasUnpublished && !obstacle) return stack;

    const before = stack.status ?? {};
    const status = statusOf({ stack, held, report, obstacle, outputs: outputs?.shown, now: new Date().toISOString() });
    let after = stack;
    if (canonicalJson(status) !== canonicalJson(before)) {
      after = await kube.request<StackObject>("PUT", `${pathOf(stack)}/status`, { body: { ...stack, status }, signal });
      for (const event of eventsBetween(before, status)) await tell(pass, event);
    }
    if (!stack.metadata.deletionTimestamp) await this.#warnOfIneffective(pass);
    if (outputs && !outputs.isPruned) {
      await pruneOutputSecrets(kube, stack, outputs.update, signal);
      outputs.isPruned = true;
    }
    return after;
  }

  async #warnOfIneffective(pass: Pass): Promise<void> {
    const { generation } = pass.stack.metadata;
    const valid = readSpec(pass.stack);
    if (generation === this.#warnedGeneration || typeof valid === "string" || valid.warning === undefined) return;
    this.#warnedGeneration = generation;

    await tell(pass, { type: "Warning", reason: "FieldsIneffective", message: valid.warning, occasion: generation });
  }
}

async function readOutputs({ scheduler }: Pass, report: Report): Promise<Omit<OutputsBlob, "salt">> {
  const { uid, outputs = {}, outputsBlob } = report;
  if (outputsBlob === undefined) return { masked: outputs, revealed: outputs };
  const blob = await scheduler.outputsBlob(uid);
  try {
    return JSON.parse(Buffer.from(blob ?? []).toString()) as OutputsBlob;
  } catch {
    // The parser's message would quote the secrets.
    throw new Error("The agent's copy of the outputs is damaged or gone. Request another run.");
  }
}

/** Events are a courtesy, and one that is refused holds nothing up. */
async function tell({ kube, stack, signal, log }: Pass, event: StackEvent): Promise<void> {
  await recordEvent(kube, stack, event, signal).catch((error: unknown) => {
    log.warn({ reason: event.reason, cause: messageOf(error) }, "cannot record an event");
  });
}
