// What a user waits for in place of a kind's own readiness, as `kubectl wait --for` takes it. No I/O.
import { compile, type JSONPathQuery } from "json-p3";
import { FleetError, messageOf } from "../model/errors.ts";
import { canonicalJson, type Json, type JsonObject } from "../model/json.ts";
import { conditionOf, describeCondition, isStale, UNOBSERVED } from "./conditions.ts";

export type WaitRule =
  | { kind: "condition"; type: string; status: string }
  | { kind: "jsonpath"; path: string; query: JSONPathQuery; value?: string };

const FORMS = 'Write "condition=Ready", "condition=Ready=False" or "jsonpath={.status.phase}=Running".';
const QUOTED = String.raw`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`;
/** In braces, which a shell's quotes may still surround, or bare. A filter has its own `=`. */
const PATH_AND_VALUE = new RegExp(
  String.raw`^(?:(['"]?)\{((?:${QUOTED}|[^}'"])*)\}\1|((?:\[(?:${QUOTED}|[^\]'"])*\]|[^=[{}'"])+))(?:=(.*))?$`,
  "s",
);
/** Text and numbers, which are skipped, or a name after its dots. */
const TOKEN = new RegExp(String.raw`${QUOTED}|(?<=[=<>]\s*)-?\d+\.\d+|(\.{1,2})((?:\\.|[\w/-])+)`, "g");

/** Its errors never quote the value, which may be a secret. */
export function parseWaitRule(text: string): WaitRule {
  const [, kind = "", rest = ""] = /^(?:--for=)?(condition|jsonpath)=(.*)$/is.exec(text.trim()) ?? [];
  if (kind.toLowerCase() === "jsonpath") return parseJsonPathRule(rest);
  const [, type, status = "True"] = /^([^=\s]+)(?:=([^=\s]+))?$/.exec(unquoted(rest)) ?? [];
  if (type === undefined) throw new FleetError("invalid", `waitFor names neither a condition nor a JSONPath. ${FORMS}`);
  return { kind: "condition", type, status };
}

/** Why the rule does not hold yet, or undefined if it does. */
export function unmetBy(rule: WaitRule, object: JsonObject): string | undefined {
  if (rule.kind === "condition") {
    const condition = conditionOf(object, rule.type);
    if (!condition) return `it has no condition ${rule.type} yet`;
    if (isStale(object, condition)) return UNOBSERVED;
    return condition.status.toLowerCase() === rule.status.toLowerCase() ? undefined : describeCondition(condition);
  }
  const nodes = rule.query.query(object).nodes.filter(({ value }) => value !== null);
  if (nodes.length === 0) return `it has no ${rule.path} yet`;
  const isStatus = nodes.every(({ location }) => location[0] === "status");
  if (isStatus && isStale(object)) return UNOBSERVED;
  const other = nodes.map(({ value }) => textOf(value as Json)).find((text) => text !== (rule.value ?? text));
  if (other === undefined) return undefined;
  // Outside the status, any value may have come from a secret.
  return isStatus ? `${rule.path} is ${JSON.stringify(other)}` : `${rule.path} has another value`;
}

function parseJsonPathRule(text: string): WaitRule {
  const [, , braced, bare, value] = PATH_AND_VALUE.exec(text) ?? PATH_AND_VALUE.exec(unquoted(text)) ?? [];
  const path = (braced ?? bare ?? "").trim();
  if (path === "") throw new FleetError("invalid", `waitFor's JSONPath is empty or not closed. ${FORMS}`);
  if (value === "" || value?.startsWith("=")) {
    throw new FleetError("invalid", `waitFor's {${path}} must be followed by one "=" and a value, or by nothing.`);
  }
  try {
    return { kind: "jsonpath", path, query: compile(standardPath(path)), value: value && unquoted(value) };
  } catch (cause) {
    throw new FleetError("invalid", `waitFor's {${path}} is not a JSONPath: ${messageOf(cause)}. ${FORMS}`, { cause });
  }
}

/** Unlike RFC 9535, kubectl needs no `$`, and takes names with hyphens, slashes and escaped dots. */
function standardPath(path: string): string {
  const rooted = path.startsWith("$") ? path : `$${/^[.[]/.test(path) ? "" : "."}${path}`;
  return rooted.replace(TOKEN, (token, dots: string | undefined, name: string) =>
    dots === undefined ? token : `${dots === ".." ? dots : ""}[${JSON.stringify(name.replace(/\\(.)/g, "$1"))}]`,
  );
}

function unquoted(text: string): string {
  return text.replace(/^(['"])(.*)\1$/s, "$2");
}

function textOf(value: Json): string {
  return typeof value === "string" ? value : canonicalJson(value);
}
