import * as pulumi from "@pulumi/pulumi";

/** A stack's place in the fleet. What does not apply to the stack is undefined. */
export interface Placement {
  set?: string;
  customer?: string;
  region?: string;
  cluster?: string;
}

/** What the agent passed in. Under plain `pulumi up`, set the config key `stackfleet:region` or STACKFLEET_REGION. */
export function placement(): Placement {
  const config = new pulumi.Config("stackfleet");
  const read = (key: keyof Placement): string | undefined =>
    config.get(key) || process.env[`STACKFLEET_${key.toUpperCase()}`] || undefined;
  return { set: read("set"), customer: read("customer"), region: read("region"), cluster: read("cluster") };
}
