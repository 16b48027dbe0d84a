// Pulumi does not check what a naming pattern gives against Kubernetes' rules.
import type { Intent } from "../../lib/model/intent.ts";
import { DNS_LABEL, DNS_LABEL_RULE } from "../../lib/model/names.ts";
import { fitsPattern } from "../../lib/model/naming.ts";
import type { Step } from "../run/resources.ts";
import { StackFailure } from "../schedule/runner.ts";
import { objectsOf, type KubeObject } from "./objects.ts";

type Rule = [test: RegExp, description: string];

const SUBDOMAIN: Rule = [
  /^(?!.{254})[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/,
  "at most 253 lower-case letters, digits, hyphens and dots, with a letter or digit first and last",
];
const LABEL: Rule = [DNS_LABEL, DNS_LABEL_RULE];
const RULES = new Map<string, Rule>([
  ["Namespace", LABEL],
  ["Service", LABEL],
  ["CronJob", [/^(?!.{53})[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/, "at most 52 lower-case letters, digits, hyphens and dots"]],
]);
const API_REFUSAL = /metadata\.name: Invalid value: "([^"]*)": (.*)/;

/** The API server has the last word, but its dry run is skipped where the namespace does not exist yet. */
export function checkNames(steps: Step[], { naming }: Intent): void {
  const pattern = naming?.pattern;
  if (pattern === undefined) return;
  for (const { op, new: after } of steps) {
    if (!after || (op !== "create" && op !== "replace")) continue;
    if (after.inputs?.metadata?.annotations?.["pulumi.com/autonamed"] !== "true") continue;
    for (const object of objectsOf(after)) {
      const [test, description] = ruleFor(object) ?? [];
      if (test?.test(object.name) === false) {
        throw nameInvalid(pattern, object.name, `a ${object.kind}'s name has ${description ?? ""}`);
      }
    }
  }
}

/** A run that the API server ended over a name of the pattern's making is not worth a retry. */
export function blamePattern(failure: StackFailure, { naming }: Intent): StackFailure {
  const [, name, cause = ""] = (failure.kind === "own" ? API_REFUSAL.exec(failure.message) : null) ?? [];
  const pattern = naming?.pattern;
  if (name === undefined || pattern === undefined || !fitsPattern(name, pattern)) return failure;
  return nameInvalid(pattern, name, cause.replace(/ \(e\.g\..*/, ""));
}

/** Roles and their bindings take nearly any name. */
function ruleFor({ apiVersion, kind }: KubeObject): Rule | undefined {
  if (apiVersion.startsWith("rbac.authorization.k8s.io/")) return undefined;
  return (["v1", "batch/v1"].includes(apiVersion) ? RULES.get(kind) : undefined) ?? SUBDOMAIN;
}

function nameInvalid(pattern: string, name: string, cause: string): StackFailure {
  const message =
    `The naming.pattern "${pattern}" gives the name "${name}", which Kubernetes refuses: ${cause}. ` +
    "Change the pattern or the resource's own name, or give the object a metadata.name.";
  return new StackFailure("permanent", "NameInvalid", message);
}
