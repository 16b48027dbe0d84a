import { AsyncLocalStorage } from "node:async_hooks";
import * as pulumi from "@pulumi/pulumi";
import { refuse } from "./declaration.ts";
import { redirectDefaultParent } from "./internals.ts";

export interface CurrentRegion {
  region: string;
  parent: pulumi.ComponentResource;
  provider: pulumi.ProviderResource | undefined;
}

const storage = new AsyncLocalStorage<CurrentRegion>();

/** The region whose body is running, also in its `apply` callbacks and after an `await`. */
export function currentRegion(): CurrentRegion | undefined {
  return storage.getStore();
}

/** Resources that `body` makes with no `parent` become children of the region's. */
export function runInRegion<Result>(current: CurrentRegion, body: () => Result): Result {
  redirectDefaultParent(() => currentRegion()?.parent);
  return storage.run(current, () => {
    if (pulumi.runtime.getStackResource() !== current.parent)
      refuse("this @pulumi/pulumi does not let a region be the default parent. Use it unbundled, in a tested version.");
    return body();
  });
}

/** For what several regions may share, and is only made on behalf of one. */
export function outsideRegions<Result>(work: () => Result): Result {
  return storage.exit(work);
}
