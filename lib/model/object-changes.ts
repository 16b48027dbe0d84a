// What the provider's two resources keep in a stack's state for the agent to read.
import type { Field } from "./fields.ts";

export const OBJECT_PATCH_TYPE = "stackfleet:index:ObjectPatch";
export const OBJECT_APPLY_TYPE = "stackfleet:index:ObjectApply";

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  /** Absent for a kind that has none. */
  namespace?: string;
  name: string;
}

/** The outputs that both have. In a preview, what the cluster cannot tell yet is unknown. */
export interface ObjectChangeOutputs {
  /** With its namespace resolved, and never secret. */
  target: ObjectRef;
  uid: string;
  /** The UID of the cluster's kube-system namespace, if the provider may read it. */
  clusterUid?: string;
  /** The fields that it sets or removes, as the API server stores them. A value, and never a path, may be secret. */
  fields: Field[];
  /** Whether destroy deletes the object. Never so for a patch. */
  created: boolean;
}
