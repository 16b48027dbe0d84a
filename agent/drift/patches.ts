import { addAbortListener } from "node:events";
import type { FieldPath } from "../../lib/model/fields.ts";
import { canonicalJson } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { objectKey } from "../checks/objects.ts";
import type { Expectation } from "./expectation.ts";

type PatchedFields = Map<string, FieldPath[]>;

/** The fields that the agent's stacks patch. An object's owner leaves them alone, or the two would repair without end. */
export class Patches {
  readonly #byStack = new Map<string, PatchedFields>();
  readonly #listeners = new Set<(key: string) => void>();

  fieldsOf(ref: ObjectRef): FieldPath[] {
    const key = objectKey(ref);
    return [...this.#byStack.values()].flatMap((patched) => patched.get(key) ?? []);
  }

  /** They hold through the stack's runs, until the next call. */
  set(uid: string, expectations: Expectation[]): void {
    const patches = expectations.filter(({ isPatch }) => isPatch);
    const after: PatchedFields = new Map();
    for (const [key, alike] of Map.groupBy(patches, ({ ref }) => objectKey(ref))) {
      after.set(
        key,
        alike.flatMap(({ fields }) => fields.map(({ path }) => path)),
      );
    }
    const before = this.#byStack.get(uid);
    if (after.size > 0) this.#byStack.set(uid, after);
    else this.#byStack.delete(uid);
    for (const key of new Set([...(before?.keys() ?? []), ...after.keys()])) {
      if (canonicalJson(before?.get(key)) === canonicalJson(after.get(key))) continue;
      for (const listener of this.#listeners) listener(key);
    }
  }

  /** Tells the `objectKey` of each object whose patched fields change, until `signal` aborts. */
  onChange(listener: (key: string) => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    addAbortListener(signal, () => this.#listeners.delete(listener));
  }
}
