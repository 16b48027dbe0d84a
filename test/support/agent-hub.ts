// Plays the hub for one stack, straight on LinkedStacks. It needs no tools.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import type { LinkedStacks } from "../../agent/link/linked-stacks.ts";
import type { Assignment, Goal, Intent } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Health, Reason, Report, ReportedPhase } from "../../lib/model/report.ts";
import type { RunSpec } from "../../lib/model/template.ts";

/** Whatever has the current scheduler, which a restart replaces. */
export interface StacksHolder {
  stacks: LinkedStacks;
  /** Laid under the spec of each of its stacks. */
  specDefaults?: RunSpec;
}

export class AssignedStack {
  readonly uid = randomBytes(10).toString("hex");
  assignment: Assignment;
  readonly #agent: StacksHolder;

  constructor(agent: StacksHolder, name: string, intent: Partial<Intent> = {}) {
    this.#agent = agent;
    const whole: Intent = {
      set: "shop",
      customer: name,
      region: "eu-west-1",
      cluster: "eu1",
      pulumiStack: name,
      source: { kind: "archive", digest: "0".repeat(64) },
      ...intent,
      spec: { ...agent.specDefaults, ...intent.spec },
    };
    const id = `shop/${name}`;
    const digest = digestOf(whole);
    this.assignment = { uid: this.uid, id, tag: "", goal: "up", serial: 1, digest, intent: whole, deployed: false };
  }

  get report(): Report | undefined {
    return this.#agent.stacks.report(this.uid);
  }

  async send(changes: Partial<Assignment> = {}): Promise<void> {
    const changed = { ...this.assignment, ...changes, tag: "" };
    this.assignment = { ...changed, tag: digestOf(changed) };
    await this.#agent.stacks.assign([this.assignment]);
  }

  change(changes: Partial<Intent>): Promise<void> {
    const intent = { ...this.assignment.intent, ...changes };
    intent.spec = { ...this.#agent.specDefaults, ...intent.spec };
    return this.send({ intent, digest: digestOf(intent), serial: this.assignment.serial + 1 });
  }

  request(request: string): Promise<void> {
    return this.send({ request, serial: this.assignment.serial + 1 });
  }

  aim(goal: Goal): Promise<void> {
    return this.send({ goal, serial: this.assignment.serial + 1 });
  }

  /** Sends the assignment if need be, grants the binding that the agent proposes, and gives that proposal. */
  async bind(): Promise<Report> {
    await this.send();
    const proposal = await this.reaches("Waiting", "AwaitingHub");
    await this.send({ binding: proposal.binding });
    return proposal;
  }

  async deploy(): Promise<Report> {
    await this.bind();
    return this.reaches("Ready");
  }

  /** Waits for this phase in a report on the current assignment. */
  reaches(phase: ReportedPhase, reason?: Reason): Promise<Report> {
    const isCurrent = (report: Report) =>
      report.serial === this.assignment.serial && report.digest === this.assignment.digest;
    return this.reports((report) => isCurrent(report) && report.phase === phase && report.reason === reason);
  }

  /** Waits for such a report, even one that the next soon replaces. An error for each look would cost a tenth of a core. */
  async reports(isAwaited: (report: Report) => boolean, timeoutMs = 300_000): Promise<Report> {
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const { report } = this;
      if (report && isAwaited(report)) return report;
      if (performance.now() >= deadline) assert.fail(`The last report is ${JSON.stringify(report)}.`);
      await setTimeout(10);
    }
  }

  /** Waits for this health, with a message that matches, in a Ready report on the current assignment and its checks. */
  async turns(state: Health["state"], message = /(?:)/): Promise<Health> {
    const isAwaited = ({ serial, health }: Report) => {
      const { checks } = this.assignment;
      const isCurrent = serial === this.assignment.serial && health?.checks === (checks && digestOf(checks));
      return isCurrent && health?.state === state && message.test(health.message ?? "");
    };
    return (await this.reports(isAwaited, 120_000)).health!;
  }

  log(follow = false): Promise<string> {
    return text(this.#agent.stacks.readLog(this.uid, follow, new AbortController().signal));
  }
}
