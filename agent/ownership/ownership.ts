import path from "node:path";
import { messageOf } from "../../lib/model/errors.ts";
import { stateKey, type Binding, type Intent } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { HERE } from "../checks/places.ts";
import type { Member, Roster, StackFailure, Task } from "../schedule/runner.ts";
import { namespaceScope, type Claim } from "./claims.ts";
import { Ledger } from "./ledger.ts";

const PARALLEL_SURVEYS = 4;
/** A state that could not be read does not slow down every other stack's run. */
const SURVEY_PAUSE_MS = 60_000;

/** Reads a stack's claims from its state. */
export type ReadClaims = (intent: Intent, binding: Binding) => Promise<Claim[]>;

/** Why a stack cannot go on, judged by the ledger as it is at the call. */
export type Obstacle = () => StackFailure | undefined;

export type Claimant = Pick<Task, "uid" | "id" | "serial" | "intent">;

/** Which of the agent's stacks claims which Kubernetes objects, and which are held up by another's claim. */
export class Ownership implements Roster {
  readonly ledger: Ledger;
  /** The stacks whose run keeps their entry just now, each with the Namespaces and definitions that it is deleting. */
  readonly running = new Map<string, Claim[]>();
  /** For each destroy that waits, the stacks that it waits for. */
  readonly awaited = new Map<string, string[]>();
  /** Is told of each stack that leaves, with the claims that it still has. */
  onLeave?: (member: Member, claims: Claim[]) => void;
  readonly #readClaims: ReadClaims;
  readonly #log: Logger;
  readonly #members = new Map<string, Member>();
  readonly #obstacles = new Map<string, { request: string; obstacle: Obstacle }>();
  readonly #inhabitedStates = new Set<string>();
  readonly #unreadableUntilMs = new Map<string, number>();
  #lastSurvey = Promise.resolve();

  static async open(dataDir: string, readClaims: ReadClaims, log: Logger): Promise<Ownership> {
    return new Ownership(await Ledger.open(path.join(dataDir, "ownership")), readClaims, log);
  }

  private constructor(ledger: Ledger, readClaims: ReadClaims, log: Logger) {
    this.ledger = ledger;
    this.#readClaims = readClaims;
    this.#log = log;
  }

  /** The ids of the stacks that claim this namespace of the agent's cluster or an object in it, or may. See `survey`. */
  claimantsIn(namespace: string): string[] {
    const itself = this.ledger.sharersOf("", { apiVersion: "v1", kind: "Namespace", name: namespace, place: HERE });
    const inside = this.ledger.within(namespaceScope(namespace)).filter(({ claim }) => (claim.place ?? HERE) === HERE);
    return [...new Set([...itself, ...inside].map(({ holder }) => this.idOf(holder)))].sort();
  }

  idOf(uid: string): string {
    return this.#members.get(uid)?.assignment.id ?? uid;
  }

  isBeingDestroyed(uid: string): boolean {
    return this.#members.get(uid)?.assignment.goal === "destroy";
  }

  resume(members: Member[]): void {
    for (const member of members) this.enter(member);
    for (const uid of this.ledger.holders()) if (!this.#members.has(uid)) this.leave(uid);
  }

  enter(member: Member): void {
    this.#members.set(member.assignment.uid, member);
  }

  leave(uid: string): void {
    const member = this.#members.get(uid);
    if (member) this.onLeave?.(member, this.ledger.claimsOf(uid));
    for (const map of [this.#members, this.#obstacles, this.awaited, this.#unreadableUntilMs]) map.delete(uid);
    // A file that stays is removed at the next start.
    this.ledger.remove(uid).catch((error: unknown) => this.#log.warn({ err: error, uid }, "cannot remove claims"));
  }

  takeFreed(uid: string): boolean {
    const held = this.#obstacles.get(uid);
    return held !== undefined && held.obstacle() === undefined && this.#obstacles.delete(uid);
  }

  /** Throws the obstacle's failure if it has one, and keeps the obstacle for `recheck` and `takeFreed`. */
  stopAt(task: Claimant, obstacle: Obstacle): void {
    const failure = obstacle();
    if (!failure) return;
    this.#obstacles.set(task.uid, { request: requestOf(task), obstacle });
    throw failure;
  }

  /** Throws if what stopped the last attempt at the same request is still there. It costs no preview. */
  recheck(task: Claimant): void {
    const held = this.#obstacles.get(task.uid);
    this.#obstacles.delete(task.uid);
    if (held?.request === requestOf(task)) this.stopAt(task, held.obstacle);
    this.awaited.delete(task.uid);
  }

  /** The state held resources before any stack of this agent ran on it. */
  noteInhabited(binding: Binding): void {
    this.#inhabitedStates.add(stateKey(binding));
  }

  /**
   * Learns the claims of the stacks whose state may hold more than the ledger says: after a crash, a lost volume or a
   * take-over. Usually there are none. Gives the ids of those whose state cannot be read.
   */
  async survey(): Promise<string[]> {
    await (this.#lastSurvey = this.#lastSurvey.then(async () => {
      const due = this.#unknown().filter((uid) => (this.#unreadableUntilMs.get(uid) ?? 0) <= Date.now());
      const work = async (): Promise<void> => {
        for (let uid = due.shift(); uid !== undefined; uid = due.shift()) await this.#learn(uid);
      };
      await Promise.all(Array.from({ length: PARALLEL_SURVEYS }, work));
    }));
    return this.#unknown().map((uid) => this.idOf(uid));
  }

  #unknown(): string[] {
    return [...this.#members.keys()].filter((uid) => this.#isUnknown(uid));
  }

  #isUnknown(uid: string): boolean {
    const member = this.#members.get(uid);
    if (!member?.binding || this.running.has(uid)) return false;
    const isComplete = this.ledger.isComplete(uid);
    if (isComplete !== undefined) return !isComplete;
    if (member.assignment.intent.spec.preview) return false;
    const { touched, deployed } = member.history;
    return touched || deployed || this.#inhabitedStates.has(stateKey(member.binding));
  }

  async #learn(uid: string): Promise<void> {
    const { assignment, binding } = this.#members.get(uid) ?? {};
    if (!assignment || !binding || !this.#isUnknown(uid)) return;
    try {
      const claims = await this.#readClaims(assignment.intent, binding);
      // Its own run may have begun meanwhile, and knows better.
      if (this.#isUnknown(uid)) await this.ledger.set(uid, claims, true);
    } catch (error) {
      this.#unreadableUntilMs.set(uid, Date.now() + SURVEY_PAUSE_MS);
      this.#log.warn(
        { stack: assignment.id, cause: messageOf(error) },
        "cannot read the stack's claims from its state",
      );
    }
  }
}

function requestOf({ serial, intent }: Claimant): string {
  return digestOf([serial, intent]);
}
