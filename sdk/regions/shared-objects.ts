import type * as pulumi from "@pulumi/pulumi";
import { refuse } from "./declaration.ts";

/**
 * Gives each region a transformation that refuses one live object in two regions, by its UID.
 *
 * This is how a wrong `home` shows. The engine lets it take over the old state, since it cannot tell which cluster the
 * default provider reached, and the region that really has the objects then applies them again. A preview's dry run
 * gives the live UID, so nothing has been written by then.
 */
export function watchForSharedObjects(): (region: string) => pulumi.ResourceTransformation {
  const owners = new Map<string, string>();
  let hasRefused = false;

  function claim(region: string, what: string, uid: string | undefined): void {
    if (!uid || hasRefused) return;
    const owner = owners.get(uid) ?? region;
    owners.set(uid, owner);
    if (owner === region) return;
    hasRefused = true;
    refuse(
      `${what} is the same live object in regions "${owner}" and "${region}". Either \`home\` is not the region ` +
        "whose cluster holds the earlier objects, or both regions lead to one cluster. Correct `home` or the kubeconfigs.",
    );
  }

  return (region) =>
    ({ resource, type, name, opts }) => {
      // Reads and patches own nothing.
      if (!type.startsWith("kubernetes:") || type.endsWith("Patch") || opts.id || opts.urn) return undefined;
      // A resource has its outputs once its constructor has returned.
      queueMicrotask(() => {
        const { metadata } = resource as { metadata?: pulumi.Output<{ uid?: string }> };
        metadata?.uid?.apply((uid) => claim(region, `${type} "${name}"`, uid));
      });
      return undefined;
    };
}
