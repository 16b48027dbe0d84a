import path from "node:path";
import { stateKey } from "../../lib/model/intent.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { HERE } from "../checks/places.ts";
import type { Claim } from "../ownership/claims.ts";
import type { Member } from "../schedule/runner.ts";

interface Orphan {
  id: string;
  namespaces: string[];
}

/** Where the stacks that were let go of have left objects. The hub knows only the namespaces that they named. */
export class Orphans {
  readonly #file: string;
  /** By `stateKey`, which is what a later stack takes the objects over by. */
  readonly #byState: Map<string, Orphan>;
  #lastWrite = Promise.resolve();

  static async open(dataDir: string): Promise<Orphans> {
    const file = path.join(dataDir, "orphans.json");
    return new Orphans(file, new Map(JSON.parse((await readTextIfPresent(file)) ?? "[]") as [string, Orphan][]));
  }

  private constructor(file: string, byState: Map<string, Orphan>) {
    this.#file = file;
    this.#byState = byState;
  }

  /** The id of one that has objects in this namespace. */
  oneIn(namespace: string): string | undefined {
    return [...this.#byState.values()].find(({ namespaces }) => namespaces.includes(namespace))?.id;
  }

  /** Takes note of a stack that leaves the agent with these claims. It counts at once, and is on disk when this resolves. */
  async note({ assignment, binding, history }: Member, claims: Claim[]): Promise<void> {
    // With that goal it is only passing to another agent.
    if (!binding || assignment.goal === "up") return;
    const state = stateKey(binding);
    // A destroy has dealt with what an earlier orphan left in this state.
    const earlier = history.destroy === "emptied" ? [] : (this.#byState.get(state)?.namespaces ?? []);
    const held = claims.flatMap(({ place = HERE, namespace }) => (place === HERE && namespace) || []);
    const namespaces = [...new Set([...earlier, ...held])];
    if (namespaces.length > 0) this.#byState.set(state, { id: assignment.id, namespaces });
    else if (!this.#byState.delete(state)) return;
    const write = (): Promise<void> => writeFileDurably(this.#file, JSON.stringify([...this.#byState]));
    await (this.#lastWrite = this.#lastWrite.then(write, write));
  }
}
