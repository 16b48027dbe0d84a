import { describeObject } from "../checks/objects.ts";
import { placesAmong, type Surroundings } from "../checks/places.ts";
import { planOf, type Plan } from "../checks/plan.ts";
import type { Site } from "../run/lay-out.ts";
import { OperationFailure } from "../run/pulumi-cli.ts";
import type { Session } from "../run/session.ts";
import type { StateSummary } from "../run/state.ts";
import type { Step } from "../run/resources.ts";
import { StackFailure, type ActiveRun, type Task } from "../schedule/runner.ts";
import type { Claim } from "./claims.ts";
import { aboutToGo, contested, listed, ownedByOthers, refusedToHelm, writesOf } from "./conflicts.ts";
import { isMarked, writeMarks } from "./marks.ts";
import type { Claimant, Obstacle, Ownership } from "./ownership.ts";
import { describeSpared, dropsIn, judgeDestroy, judgeUpdate, type Verdict } from "./sparing.ts";
import { keyOf, lossesWith, stakesIn, type Stake } from "./stakes.ts";
import { claimsAfter, claimsIn, surroundingsAtRest } from "./state-claims.ts";

/**
 * Takes one update or destroy through the ledger. Each `reserve` checks and records with no `await` in between, so of
 * two runs that want one object exactly one gets it. It must be followed by a `settle`.
 */
export class ClaimGuard {
  readonly #ownership: Ownership;
  readonly #task: Claimant;
  readonly #redact: (text: string) => string;
  readonly #signal: AbortSignal;
  readonly #state: StateSummary;
  readonly #surroundings: Surroundings;
  readonly #stakes: Stake[];
  #verdict: Verdict = { spared: new Map(), containers: [] };

  /** Starts by claiming what the state holds. */
  static async open(session: Session, task: Task, state: StateSummary): Promise<ClaimGuard> {
    const surroundings = await surroundingsAtRest(session, task.binding);
    await session.context.ownership.ledger.set(task.uid, claimsIn(state, surroundings), true);
    return new ClaimGuard(session, task, state, surroundings);
  }

  private constructor(session: Session, task: Claimant, state: StateSummary, surroundings: Surroundings) {
    const { uid, id, serial, intent } = task;
    this.#ownership = session.context.ownership;
    this.#task = { uid, id, serial, intent };
    this.#redact = session.redact;
    this.#signal = session.references.signal;
    this.#state = state;
    this.#surroundings = surroundings;
    this.#stakes = stakesIn([...state.resources, ...state.pending], placesAmong(state.resources, surroundings));
  }

  /** Whether another stack has something to lose, so that even a routine update needs a preview. */
  async isEntangled(): Promise<boolean> {
    await this.#ownership.survey(this.#signal);
    return this.#stakes.some((stake) => lossesWith(this.#ownership, this.#task.uid, stake).length > 0);
  }

  /** Kubernetes itself may refuse a write to another stack's object, and does not say whose it is. */
  async checkFailure(error: unknown, occasion: "foreseen" | "failed"): Promise<void> {
    if (!(error instanceof OperationFailure)) return;
    await this.#ownership.survey(this.#signal);
    const writes = writesOf(planOf(error.steps, this.#state.resources, this.#surroundings));
    const wanted = [...writes, ...refusedToHelm(this.#ownership, error.message, writes)];
    this.#stopAt(ownedByOthers(this.#ownership, this.#task, wanted, occasion));
  }

  async reserveUpdate(plan: Plan | undefined, run: ActiveRun): Promise<void> {
    const [ownership, task] = [this.#ownership, this.#task];
    await this.#survey(run);
    const [writes, drops] = plan ? [writesOf(plan), dropsIn(plan, this.#stakes)] : [[], []];
    this.#stopAt(ownedByOthers(ownership, task, writes, "foreseen"));
    this.#stopAt(aboutToGo(ownership, task, writes));
    this.#stopAt(() => judgeUpdate(ownership, task, drops).failure);
    await this.#reserve(judgeUpdate(ownership, task, drops), [...ownership.ledger.claimsOf(task.uid), ...writes]);
  }

  /** Also called before the destroy is a run, so that waiting for another stack is not one. */
  async checkDestroy(): Promise<void> {
    await this.#ownership.survey(this.#signal);
    this.#stopAtDestroy();
  }

  /** What is spared is given up at once, so that of two stacks that are destroyed together the second removes it. */
  async reserveDestroy(run: ActiveRun): Promise<void> {
    await this.#survey(run);
    this.#stopAtDestroy();
    const verdict = judgeDestroy(this.#ownership, this.#task, this.#stakes);
    const claims = this.#stakes.flatMap((stake) => (verdict.spared.has(stake) ? [] : stake.claims));
    await this.#reserve(verdict, claims);
  }

  /** Comes last before the operation. It starts no process unless something is spared, or was. */
  async spare(site: Site, run: ActiveRun): Promise<void> {
    const keys = new Set([...this.#verdict.spared.keys()].map(({ key }) => key));
    if (keys.size === 0 && !this.#state.resources.some(isMarked)) return;
    run.log(describeSpared(this.#verdict));
    await writeMarks(site, run, (resource) => keys.has(keyOf(resource)));
  }

  /** After an update that succeeded. `readState` is the last resort. */
  async settle(steps: Step[], readState: () => Promise<StateSummary | undefined>): Promise<void> {
    const claims = claimsAfter(steps, this.#state, this.#surroundings);
    await (claims ? this.#end(claims) : this.settleOn(await readState()));
  }

  /** If the state could not be read, the reservations stand until a survey has read it. */
  settleOn(state: StateSummary | undefined): Promise<void> {
    return this.#end(state && claimsIn(state, this.#surroundings));
  }

  settleEmpty(): Promise<void> {
    return this.#end([]);
  }

  /** For what no preview has shown. Of the stacks that claim one object, all but its owner stall. */
  checkShared(run: ActiveRun): void {
    const [ownership, { uid }] = [this.#ownership, this.#task];
    const shared = ownership.ledger.claimsOf(uid).filter((claim) => ownership.ledger.sharersOf(uid, claim).length > 0);
    const held = claimsIn(this.#state, this.#surroundings);
    this.#stopAt(ownedByOthers(ownership, this.#task, contested(shared, held), "shared"));
    for (const claim of shared) {
      const others = ownership.ledger.sharersOf(uid, claim).map(({ holder }) => ownership.idOf(holder));
      run.log(`warning: ${describeObject(claim)} is also claimed by ${others.join(", ")}.\n`);
    }
  }

  async #survey(run: ActiveRun): Promise<void> {
    const unknown = await this.#ownership.survey(this.#signal);
    if (unknown.length === 0) return;
    run.log(`${listed("warning: the states of these stacks cannot be read, so their claims are unknown:", unknown)}\n`);
  }

  async #reserve(verdict: Verdict, claims: Claim[]): Promise<void> {
    this.#verdict = verdict;
    this.#ownership.running.set(this.#task.uid, verdict.containers);
    await this.#ownership.ledger.set(this.#task.uid, claims, false).catch((error: unknown) => {
      this.#ownership.running.delete(this.#task.uid);
      throw error;
    });
  }

  async #end(claims: Claim[] | undefined): Promise<void> {
    this.#ownership.running.delete(this.#task.uid);
    if (claims) await this.#ownership.ledger.set(this.#task.uid, claims, true);
  }

  #stopAtDestroy(): void {
    const [ownership, task, stakes] = [this.#ownership, this.#task, this.#stakes];
    this.#stopAt(() => judgeDestroy(ownership, task, stakes).failure);
  }

  /** A later recheck has not read the secrets that a name may hold. */
  #stopAt(obstacle: Obstacle): void {
    const redact = this.#redact;
    this.#ownership.stopAt(this.#task, () => {
      const failure = obstacle();
      return failure && new StackFailure(failure.kind, failure.reason, redact(failure.message));
    });
  }
}
