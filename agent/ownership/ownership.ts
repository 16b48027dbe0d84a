import path from "node:path";
import type { Binding } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { HERE } from "../checks/places.ts";
import type { Member, Roster, StackFailure, Task } from "../schedule/runner.ts";
import { namespaceScope, type Claim } from "./claims.ts";
import { Ledger } from "./ledger.ts";
import { Survey, type ReadClaims } from "./survey.ts";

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
  readonly #survey: Survey;
  readonly #log: Logger;
  readonly #members = new Map<string, Member>();
  readonly #obstacles = new Map<string, { request: string; obstacle: Obstacle }>();

  static async open(dataDir: string, readClaims: ReadClaims, log: Logger): Promise<Ownership> {
    return new Ownership(await Ledger.open(path.join(dataDir, "ownership")), readClaims, log);
  }

  private constructor(ledger: Ledger, readClaims: ReadClaims, log: Logger) {
    this.ledger = ledger;
    const isRunning = (uid: string): boolean => this.running.has(uid);
    this.#survey = new Survey({ ledger, members: this.#members, isRunning, readClaims, log });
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
    for (const map of [this.#members, this.#obstacles, this.awaited]) map.delete(uid);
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
    this.#survey.noteInhabited(binding);
  }

  /** Completes the ledger, which it usually is. Gives the ids of the stacks whose state cannot be read. */
  async survey(signal: AbortSignal = new AbortController().signal): Promise<string[]> {
    return (await this.#survey.run(signal)).map(({ assignment }) => assignment.id);
  }
}

function requestOf({ serial, intent }: Claimant): string {
  return digestOf([serial, intent]);
}
