// What creating a namespace and removing one have in common.
import { resourcePath } from "../../lib/kube/client.ts";
import { Turns } from "../run/turns.ts";

/** The only proof that stackfleet created a namespace. It is set at creation, and never later. */
export const CREATED_LABEL = "stackfleet.dev/created";

export interface Namespace {
  metadata: {
    uid: string;
    resourceVersion: string;
    labels?: Record<string, string>;
    deletionTimestamp?: string;
  };
  status?: { conditions?: { status: string; message?: string }[] };
}

const turns = new Turns();

/**
 * A removal looks at who uses a namespace and then deletes it. A stack that arrives between the two must find the
 * namespace terminating, and not start an update in it.
 */
export async function inTurn<Result>(name: string, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
  const end = await turns.take(name, signal);
  try {
    return await work();
  } finally {
    end();
  }
}

export function namespacePath(name?: string): string {
  return resourcePath("v1", "namespaces", undefined, name);
}

export function isTerminating({ metadata }: Namespace): boolean {
  return metadata.deletionTimestamp !== undefined;
}

/** Such as " Kubernetes says: Some resources are remaining: pods. has 2 resource instances.", or nothing. */
export function whatHoldsItUp({ status }: Namespace): string {
  const causes = (status?.conditions ?? []).flatMap(({ status, message }) => (status === "True" && message) || []);
  return causes.length === 0 ? "" : ` Kubernetes says: ${causes.join("; ")}.`;
}
