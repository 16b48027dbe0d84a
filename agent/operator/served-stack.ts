import { KubeError } from "../../lib/kube/client.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { objectId } from "../../lib/model/pulumi-objects.ts";
import { Slot } from "./assignments.ts";
import { BindingSecret } from "./binding-secret.ts";
import type { Pass, Term } from "./context.ts";
import { finalize, spentBinding } from "./deletion.ts";
import { CANCEL_ANNOTATION, FINALIZER, hasFinalizer, pathOf, processing, updateName } from "./objects.ts";
import type { Obstacle, StackObject } from "./objects.ts";
import { Publisher } from "./publisher.ts";
import { update } from "./update.ts";

/** Reconciles one Stack. Nothing that it remembers is needed, so any agent can go on from any point. */
export class ServedStack {
  readonly #parts: Omit<Pass, "stack">;
  readonly #publisher = new Publisher();

  constructor(term: Term, stack: StackObject) {
    this.#parts = {
      ...term,
      wait: {},
      slot: new Slot(term.scheduler, stack.metadata.uid),
      secret: new BindingSecret(term.kube, stack, term.signal),
      log: term.log.child({ stack: objectId(stack.metadata) }),
    };
  }

  async reconcile(found: StackObject): Promise<void> {
    // The finalizer comes before all else, so nothing is ever deployed for a Stack that could vanish unnoticed.
    const stack = hasFinalizer(found) ? found : await this.#setFinalizer(found, true);
    const pass = { ...this.#parts, stack };
    let obstacle: Obstacle | undefined;
    try {
      await cancelIfAsked(pass);
      obstacle = await (stack.metadata.deletionTimestamp ? finalize(pass) : this.#update(pass));
    } catch (error) {
      if (!isOutdated(error)) await this.#publisher.publishStatus(pass, retrying(error));
      throw error;
    }
    if (stack.metadata.deletionTimestamp && !obstacle) await this.#release(pass);
    else await this.#publisher.publishStatus(pass, obstacle);
  }

  async #update(pass: Pass): Promise<Obstacle | undefined> {
    const obstacle = await update(pass);
    await this.#publisher.publishOutputs(pass);
    return obstacle;
  }

  async #release(pass: Pass): Promise<void> {
    const stack = await this.#publisher.publishStatus(pass, processing("The finalizer is being removed."));
    // In a namespace that is being deleted, the Secret may have gone first.
    pass.secret.refresh();
    await pass.secret.release(spentBinding(pass));
    await this.#setFinalizer(stack, false);
  }

  #setFinalizer(stack: StackObject, isWanted: boolean): Promise<StackObject> {
    const { kube, signal } = this.#parts;
    const { resourceVersion, finalizers: before = [] } = stack.metadata;
    const finalizers = [...before.filter((name) => name !== FINALIZER), ...(isWanted ? [FINALIZER] : [])];
    return kube.request("PATCH", pathOf(stack), { body: { metadata: { resourceVersion, finalizers } }, signal });
  }
}

export async function cancelIfAsked({ scheduler, stack, slot }: Pass): Promise<void> {
  const { uid, annotations } = stack.metadata;
  const run = slot.report?.lastRun;
  if (run && annotations?.[CANCEL_ANNOTATION] === updateName(stack, run)) await scheduler.cancelRun(uid, run.id);
}

/** The object has changed or gone since it was read, which is no failure. */
export function isOutdated(error: unknown): boolean {
  return error instanceof KubeError && (error.status === 409 || error.status === 404);
}

function retrying(error: unknown): Obstacle {
  return { type: "Reconciling", reason: "RetryingAfterFailure", message: messageOf(error) };
}
