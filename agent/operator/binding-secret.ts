import { resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import { nameStem, type StackObject } from "./objects.ts";

const TYPE = "stackfleet.dev/binding";

/** What must be known of a Stack after the agent's disk is lost. */
export interface Bound {
  binding: Binding;
  /** A run has begun. Until then the spec may still be corrected to lead to another state. */
  isUsed: boolean;
  /** The state has held resources. */
  deployed: boolean;
}

interface Secret {
  metadata: { name: string; resourceVersion?: string };
  type?: string;
  data?: Record<string, string>;
}

/**
 * The Secret that stands in for a hub: it has a Stack's binding, and the passphrase that the agent made for its state.
 * The Stack does not own it, since a state that outlives the Stack is lost without its passphrase.
 */
export class BindingSecret {
  readonly #kube: KubeClient;
  readonly #signal: AbortSignal;
  readonly #uid: string;
  readonly #name: string;
  readonly #collection: string;
  /** Null if there is none, and undefined if that has to be asked. */
  #cached: Secret | null | undefined;

  constructor(kube: KubeClient, stack: StackObject, signal: AbortSignal) {
    const { uid, name, namespace } = stack.metadata;
    const stem = nameStem(stack);
    this.#kube = kube;
    this.#signal = signal;
    this.#uid = uid;
    this.#name = `${stem === name ? name : `${stem}-${digestOf(name)}`}-stack-binding`;
    this.#collection = resourcePath("v1", "secrets", namespace);
  }

  /** Undefined also if the binding there is that of an earlier Stack of the same name. */
  async read(): Promise<Bound | undefined> {
    const { binding } = await this.#data();
    if (binding === undefined) return undefined;
    const { uid, ...bound } = JSON.parse(binding) as Bound & { uid: string };
    return uid === this.#uid ? bound : undefined;
  }

  async passphraseOf(binding: Binding): Promise<string | undefined> {
    return (await this.#data())[passphraseKey(binding)];
  }

  /** The passphrases that are there stay. */
  async write(bound: Bound, passphrase: string | undefined): Promise<void> {
    await this.#replace({
      ...(passphrase !== undefined && { [passphraseKey(bound.binding)]: passphrase }),
      ...(await this.#data()),
      binding: JSON.stringify({ uid: this.#uid, ...bound }),
    });
  }

  /** Takes the binding out, and the passphrase of `unneeded`. A Secret that is then empty is deleted. */
  async release(unneeded?: Binding): Promise<void> {
    const dropped = ["binding", unneeded && passphraseKey(unneeded)];
    const entries = Object.entries(await this.#data());
    const kept = entries.filter(([key]) => !dropped.includes(key));
    if (kept.length < entries.length) await this.#replace(Object.fromEntries(kept));
  }

  /** Makes the next call ask the cluster again. */
  refresh(): void {
    this.#cached = undefined;
  }

  async #data(): Promise<Record<string, string>> {
    if (this.#cached === undefined) {
      const found = await this.#kube.getIfPresent<Secret>(`${this.#collection}/${this.#name}`, this.#signal);
      if (found && found.type !== TYPE) {
        const message = `Secret ${this.#name} is not of the type ${TYPE}, and the agent needs its name. Rename it.`;
        throw new FleetError("invalid", message);
      }
      this.#cached = found ?? null;
    }
    return recode(this.#cached?.data ?? {}, "base64", "utf8");
  }

  async #replace(data: Record<string, string>): Promise<void> {
    const [before, signal, path] = [this.#cached, this.#signal, `${this.#collection}/${this.#name}`];
    // If the write fails, it is unknown what is there.
    this.refresh();
    const body = { metadata: { name: this.#name }, ...before, type: TYPE, data: recode(data, "utf8", "base64") };
    if (Object.keys(data).length === 0) {
      const preconditions = { resourceVersion: before?.metadata.resourceVersion };
      await this.#kube.request("DELETE", path, { body: { preconditions }, signal });
    } else {
      const [method, target] = before ? ["PUT", path] : ["POST", this.#collection];
      this.#cached = await this.#kube.request<Secret>(method, target, { body, signal });
    }
  }
}

function passphraseKey(binding: Binding): string {
  return `passphrase-${digestOf(stateKey(binding)).slice(0, 20)}`;
}

function recode(data: Record<string, string>, from: BufferEncoding, to: BufferEncoding): Record<string, string> {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, from).toString(to)]));
}
