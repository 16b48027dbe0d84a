import { own } from "../../lib/model/json.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import type { References } from "../references.ts";
import { StackFailure } from "../schedule/runner.ts";

/** Linux starts no process with a longer variable. */
const MAX_VARIABLE_BYTES = 128 * 1024 - 2;

type Kind = "Secret" | "ConfigMap";
type WorkspaceSpec = NonNullable<NonNullable<RunSpec["workspaceTemplate"]>["spec"]>;
type PodVariable = NonNullable<WorkspaceSpec["env"]>[number];

export type Variables = Record<string, string>;

/** The spec's variables. As in a pod, one that is given by name beats one that comes with a whole object. */
export async function readVariables(spec: RunSpec, references: References): Promise<Variables> {
  const { envs = [], envSecrets = [], accessTokenSecret, envRefs = {}, workspaceTemplate } = spec;
  const variables = new Map<string, string>();
  const addAll = async (kind: Kind, name: string, optional = false, prefix = ""): Promise<void> => {
    if (optional && !(await references.dataIfPresent(kind, name))) return;
    for (const [key, value] of Object.entries(await references.data(kind, name))) variables.set(prefix + key, value);
  };

  for (const name of envs) await addAll("ConfigMap", name);
  for (const name of envSecrets) await addAll("Secret", name);
  for (const { prefix, configMapRef, secretRef } of workspaceTemplate?.spec?.envFrom ?? []) {
    if (configMapRef) await addAll("ConfigMap", configMapRef.name, configMapRef.optional, prefix);
    if (secretRef) await addAll("Secret", secretRef.name, secretRef.optional, prefix);
  }
  if (accessTokenSecret !== undefined) {
    variables.set("PULUMI_ACCESS_TOKEN", await references.value("Secret", accessTokenSecret, "accessToken"));
  }
  for (const [name, ref] of Object.entries(envRefs)) variables.set(name, await references.resolve(ref));
  for (const variable of workspaceTemplate?.spec?.env ?? []) {
    const value = await podValue(variable, variables, references);
    if (value !== undefined) variables.set(variable.name, value);
  }

  // A Secret made from a file ends in a newline, which neither of these can hold.
  for (const name of ["PULUMI_ACCESS_TOKEN", "PULUMI_BACKEND_URL"]) {
    const value = variables.get(name);
    if (value !== undefined) variables.set(name, value.trim());
  }
  for (const [name, value] of variables) checkVariable(name, value);
  return Object.fromEntries(variables);
}

async function podValue(
  { value = "", valueFrom }: PodVariable,
  earlier: ReadonlyMap<string, string>,
  references: References,
): Promise<string | undefined> {
  if (!valueFrom) {
    return value.replaceAll(/\$\$|\$\(([^)]*)\)/g, (text, name?: string) =>
      name === undefined ? "$" : (earlier.get(name) ?? text),
    );
  }
  const kind = valueFrom.secretKeyRef ? "Secret" : "ConfigMap";
  const selector = valueFrom.secretKeyRef ?? valueFrom.configMapKeyRef;
  // The other sources describe a pod, and have had their warning.
  if (!selector) return undefined;
  const { name, key, optional } = selector;
  if (optional && own(await references.dataIfPresent(kind, name), key) === undefined) return undefined;
  return references.value(kind, name, key);
}

/** Node's own error would quote the value. */
function checkVariable(name: string, value: string): void {
  const problem =
    (/[=\0]/.test(name) && 'its name holds a "=" or a NUL') ||
    (value.includes("\0") && "its value holds a NUL byte. Encode it, as base64 for instance") ||
    (Buffer.byteLength(name + value) > MAX_VARIABLE_BYTES && "its value is over 128 KiB");
  if (problem) throw new StackFailure("repairable", "SpecInvalid", `The variable ${name} cannot be set: ${problem}.`);
}
