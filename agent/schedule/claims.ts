import { stateKey, type Binding } from "../../lib/model/intent.ts";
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
}

function keysOf({ assignment }: StackRecord, binding: Binding | undefined): string[] {
  return [`id ${assignment.id}`, ...(binding ? [`state ${stateKey(binding)}`] : [])];
}
