import type { Assignment } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Report } from "../../lib/model/report.ts";
import type { LinkedStacks } from "../link/linked-stacks.ts";
import { reportOn } from "./status.ts";

/** What the operator needs from the scheduler. */
export interface OperatedStacks extends Pick<
  LinkedStacks,
  "assign" | "forget" | "report" | "outputsBlob" | "onReport" | "history"
> {
  assignment(uid: string): Assignment | undefined;
  uids(): Iterable<string>;
  cancelRun(uid: string, runId: string): Promise<void>;
}

/** An assignment without the fields that follow from the others. */
export type Wanted = Omit<Assignment, "tag" | "serial" | "digest" | "request" | "isFromCluster">;

export function assignmentOf(wanted: Wanted, held: Assignment | undefined): Assignment {
  const { uid, id, goal, intent, origin, binding, deployed, drift } = wanted;
  // As with the operator, each generation gets its run.
  const digest = digestOf([intent, origin?.generation]);
  // The annotation comes first and as it is, since the scheduler reads some of its values.
  const request = `${origin?.reconcileRequest ?? ""} ${origin?.resyncAfter ?? ""}`;
  const isSame = held?.digest === digest && held.request === request && held.goal === goal;
  const serial = (held?.serial ?? 0) + (isSame ? 0 : 1);
  const fields = {
    uid,
    id,
    isFromCluster: true,
    origin,
    goal,
    serial,
    digest,
    request,
    intent,
    binding,
    deployed,
    ...(drift && { drift }),
  } as const;
  return { ...fields, tag: digestOf(fields) };
}

/** Whether `wanted` asks for a run that `held` has not asked for. */
export function isNewWork(wanted: Wanted, held: Assignment | undefined): boolean {
  return assignmentOf(wanted, held).serial !== held?.serial;
}

export function objectUids(scheduler: OperatedStacks): string[] {
  return [...scheduler.uids()].filter((uid) => scheduler.assignment(uid)?.isFromCluster);
}

/** One Stack's place in the scheduler. */
export class Slot {
  readonly #scheduler: OperatedStacks;
  readonly #uid: string;

  constructor(scheduler: OperatedStacks, uid: string) {
    this.#scheduler = scheduler;
    this.#uid = uid;
  }

  get held(): Assignment | undefined {
    return this.#scheduler.assignment(this.#uid);
  }

  /** It may speak of an earlier assignment. */
  get report(): Report | undefined {
    return this.#scheduler.report(this.#uid);
  }

  get currentReport(): Report | undefined {
    return reportOn(this.held, this.report);
  }

  async assign(wanted: Wanted): Promise<void> {
    const assignment = assignmentOf(wanted, this.held);
    if (assignment.tag !== this.held?.tag) await this.#scheduler.assign([assignment]);
  }

  /** Keeps an assignment that is out of date from being retried, resynced or repaired: without a binding, no update starts. */
  async pause(): Promise<void> {
    const { held } = this;
    const phase = this.currentReport?.phase;
    if (!held || held.goal === "orphan" || phase === "Deleted") return;
    if (phase === "Ready" && !held.intent.spec.continueResyncOnCommitMatch && held.drift?.mode !== "repair") return;
    await this.assign({ ...held, goal: "up", binding: undefined });
  }

  /** Ends the record and leaves the resources. False while a run has to end first. */
  async letGo(): Promise<boolean> {
    const { held } = this;
    if (held && this.currentReport?.phase !== "Deleted") await this.assign({ ...held, goal: "orphan" });
    if (this.currentReport?.phase === "Deleted") await this.#scheduler.forget([this.#uid]);
    return this.held === undefined;
  }
}
