import { digestOf } from "./json.ts";

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const DNS_LABEL_RULE = "at most 63 lower-case letters, digits and hyphens, with no hyphen first or last";

export const LABEL_KEY = /^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
export const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;
export const LABEL_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit first and last";

/** A cluster with this label takes the stacks of the customer that it names, and of no other. */
export const DEDICATED_LABEL = "stackfleet.dev/customer";

export type Labels = Record<string, string>;

const PULUMI_STACK_MAX_LENGTH = 100;

/** `stack`, `org/stack` or `org/project/stack`. No part starts with a hyphen, which would read as a flag. */
export const PULUMI_STACK = /^(\w[-\w.]{0,99}\/){0,2}\w[-\w.]{0,99}$/;

/** The id with dots for slashes, cut with a hash where Pulumi would refuse the length. */
export function defaultPulumiStack(id: string): string {
  const name = id.replaceAll("/", ".");
  if (name.length <= PULUMI_STACK_MAX_LENGTH) return name;
  const suffix = `-${digestOf(id).slice(0, 12)}`;
  return name.slice(0, PULUMI_STACK_MAX_LENGTH - suffix.length) + suffix;
}
