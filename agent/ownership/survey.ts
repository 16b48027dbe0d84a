import { messageOf } from "../../lib/model/errors.ts";
import { stateKey, type Binding, type Intent } from "../../lib/model/intent.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { Turns } from "../run/turns.ts";
import type { Member } from "../schedule/runner.ts";
import type { Claim } from "./claims.ts";
import type { Ledger } from "./ledger.ts";

const PARALLEL_READS = 4;
const READ_TIMEOUT_MS = 30_000;
/** A state that could not be read does not slow down every other stack's run. */
const PAUSE_MS = 300_000;

/** Reads a stack's claims from its state. */
export type ReadClaims = (intent: Intent, binding: Binding, signal: AbortSignal) => Promise<Claim[]>;

export interface SurveyOptions {
  ledger: Ledger;
  members: ReadonlyMap<string, Member>;
  /** Whether the stack's own run keeps its entry just now. */
  isRunning: (uid: string) => boolean;
  readClaims: ReadClaims;
  log: Logger;
}

/** Learns the claims of the stacks whose state may hold more than the ledger says: after a crash, a lost volume or a take-over. */
export class Survey {
  readonly #options: SurveyOptions;
  readonly #turns = new Turns();
  readonly #inhabitedStates = new Set<string>();
  readonly #unreadableUntilMs = new WeakMap<Member, number>();

  constructor(options: SurveyOptions) {
    this.#options = options;
  }

  noteInhabited(binding: Binding): void {
    this.#inhabitedStates.add(stateKey(binding));
  }

  /** Gives the stacks that are still unknown. Callers take turns, so a state is read once. */
  async run(signal: AbortSignal): Promise<Member[]> {
    if (this.#unknown().length === 0) return [];
    const endTurn = await this.#turns.take("survey", signal);
    const due = this.#unknown().filter((member) => (this.#unreadableUntilMs.get(member) ?? 0) <= Date.now());
    const work = async (): Promise<void> => {
      for (let member = due.shift(); member && !signal.aborted; member = due.shift()) await this.#learn(member, signal);
    };
    await Promise.all(Array.from({ length: PARALLEL_READS }, work)).finally(endTurn);
    signal.throwIfAborted();
    return this.#unknown();
  }

  #unknown(): Member[] {
    return [...this.#options.members.values()].filter((member) => this.#isUnknown(member));
  }

  #isUnknown({ assignment: { uid, intent }, binding, history }: Member): boolean {
    const { ledger, members, isRunning } = this.#options;
    if (!binding || !members.has(uid) || isRunning(uid)) return false;
    const isComplete = ledger.isComplete(uid);
    if (isComplete !== undefined) return !isComplete;
    if (intent.spec.preview) return false;
    return history.touched || history.deployed || !!intent.adopts || this.#inhabitedStates.has(stateKey(binding));
  }

  async #learn(member: Member, signal: AbortSignal): Promise<void> {
    const { ledger, readClaims, log } = this.#options;
    const { assignment, binding } = member;
    if (!binding || !this.#isUnknown(member)) return;
    try {
      const deadline = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
      const claims = await readClaims(assignment.intent, binding, deadline);
      // Its own run may have begun meanwhile, and knows better.
      if (this.#isUnknown(member)) await ledger.set(assignment.uid, claims, true);
    } catch (error) {
      if (signal.aborted) return;
      this.#unreadableUntilMs.set(member, Date.now() + PAUSE_MS);
      log.warn({ stack: assignment.id, cause: messageOf(error) }, "cannot read the stack's claims from its state");
    }
  }
}
