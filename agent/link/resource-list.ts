import type { Resource } from "../../proto/gen/stackfleet/v1/fleet.ts";

interface Checkpoint {
  deployment?: { resources?: { urn: string; type: string; id?: string; protect?: boolean }[] };
}

/** What a state holds, with no value of it. Only Kubernetes ids go along, since another's may be a secret (invariant 7). */
export function resourcesIn(state: Uint8Array): Resource[] {
  const { resources = [] } = (JSON.parse(Buffer.from(state).toString()) as Checkpoint).deployment ?? {};
  return resources
    .filter(({ type }) => !type.startsWith("pulumi:"))
    .map(({ urn, type, id, protect = false }) => ({
      urn,
      type,
      name: urn.split("::").slice(3).join("::"),
      object: type.startsWith("kubernetes:") ? id : undefined,
      protected: protect,
    }));
}
