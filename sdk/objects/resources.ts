import * as pulumi from "@pulumi/pulumi";
import { withProvider } from "./choose-provider.ts";

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface TargetArgs {
  apiVersion: pulumi.Input<string>;
  kind: pulumi.Input<string>;
  /** By default the provider's. */
  namespace?: pulumi.Input<string | undefined>;
  name: pulumi.Input<string>;
}

export interface WaitArgs {
  /** In place of the kind's own readiness: `condition=Type[=Status]` or `jsonpath={...}[=value]`. All must hold. */
  waitFor?: pulumi.Input<string | pulumi.Input<string>[]>;
  /** Does not wait for the object to be ready. */
  skipAwait?: pulumi.Input<boolean>;
  /** How long to wait for that, such as `90s` or `15m`. */
  timeout?: pulumi.Input<string>;
}

export interface ObjectPatchArgs extends WaitArgs {
  target: pulumi.Input<TargetArgs>;
  /** An object or, for a JSON patch, a list of operations; or either as YAML text. */
  patch: pulumi.Input<string | object>;
  /** By default `strategic`, which for a custom resource is `merge`. */
  type?: pulumi.Input<"strategic" | "merge" | "json">;
  /** How long to wait for a target that does not exist yet. */
  targetTimeout?: pulumi.Input<string>;
}

export interface ObjectApplyArgs extends WaitArgs {
  /** One object, or its YAML text. */
  manifest: pulumi.Input<string | object>;
}

/** The SDK makes an output of each property that a resource is given. */
const OUTPUTS = { target: undefined, uid: undefined, created: undefined };

/** Changes fields of an object that someone else created. Its destroy puts the earlier values back. */
export class ObjectPatch extends pulumi.CustomResource {
  /** With its namespace resolved. */
  declare readonly target: pulumi.Output<ObjectRef>;
  declare readonly uid: pulumi.Output<string>;

  /** `opts.provider` may also be a Kubernetes provider. */
  constructor(name: string, args: ObjectPatchArgs, opts?: pulumi.CustomResourceOptions) {
    const type = "stackfleet:index:ObjectPatch";
    super(type, name, { ...OUTPUTS, ...args }, withProvider(type, name, opts));
  }
}

/** Creates an object or takes over the one that is there. Its destroy deletes the first, and restores the second. */
export class ObjectApply extends pulumi.CustomResource {
  /** With its namespace resolved. */
  declare readonly target: pulumi.Output<ObjectRef>;
  declare readonly uid: pulumi.Output<string>;
  /** Whether it created the object. */
  declare readonly created: pulumi.Output<boolean>;

  /** `opts.provider` may also be a Kubernetes provider. */
  constructor(name: string, args: ObjectApplyArgs, opts?: pulumi.CustomResourceOptions) {
    const type = "stackfleet:index:ObjectApply";
    super(type, name, { ...OUTPUTS, ...args }, withProvider(type, name, opts));
  }
}
