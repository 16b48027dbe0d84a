import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import type { StackRecord } from "./record.ts";

/** Which live stack holds each id and each state. The hub sees to this too, but a hub can be wiped. */
export class Claims {
  readonly #holders = new Map<string, StackRecord>();

  /** The other stack that holds this one's id, or the state that `binding` leads to. */
  rivalOf(record: StackRecord, binding: Binding | undefined): StackRecord | undefined {
    return keysOf(record, binding)
      .map((key) => this.#holders.get(key))
      .find((holder) => holder !== undefined && holder !== record);
  }

  hold(record: StackRecord): void {
    for (const key of keysOf(record, record.binding)) this.#holders.set(key, record);
  }

  release(record: StackRecord): void {
    for (const key of keysOf(record, record.binding)) {
      if (this.#holders.get(key) === record) this.#holders.delete(key);
    }
  }

  /** For a stack that has been renamed: it lets go of its former id, and holds the new one unless another does. */
  follow(record: StackRecord, formerId: string): void {
    if (this.#holders.get(idKey(formerId)) !== record) return;
    this.#holders.delete(idKey(formerId));
    if (!this.#holders.has(idKey(record.assignment.id))) this.#holders.set(idKey(record.assignment.id), record);
  }
}

/** One decision asks for a binding's several times. */
const stateKeyOf = rememberRecent((binding: Binding) => `state ${stateKey(binding)}`);

function keysOf({ assignment }: StackRecord, binding: Binding | undefined): string[] {
  return [idKey(assignment.id), ...(binding ? [stateKeyOf(binding)] : [])];
}

function idKey(id: string): string {
  return `id ${id}`;
}
