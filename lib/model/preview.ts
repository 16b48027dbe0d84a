/** What Pulumi's preview says that an intent would do to a stack. It holds no property's value. */
export interface Preview {
  changes: PreviewedChange[];
  /** Why the agent's checks would stop the update. */
  objection?: string;
}

export interface PreviewedChange {
  op: string;
  /** A Kubernetes kind, or else Pulumi's type. */
  kind: string;
  /** The program's name for the resource, which has no suffix that Pulumi has added. */
  name: string;
  properties: string[];
}
