// A write makes its author the manager of the fields that it changes, and so does a restore. Unless they are handed back,
// the next server-side apply of Helm or of a cloud's add-on manager fails with a conflict.
import { fieldAt, type FieldPath } from "../../lib/model/fields.ts";
import { canonicalJson, type Json, type JsonObject } from "../../lib/model/json.ts";
import { touching } from "./paths.ts";

interface Tree {
  [key: string]: Tree;
}

/** The keys down to one member of a `fieldsV1` tree. */
type Member = string[];

/** An entry of `metadata.managedFields`, with its tree as a list. */
export interface Holding {
  manager: string;
  operation: string;
  apiVersion: string;
  subresource?: string;
  time?: string;
  members: Member[];
}

/** What other managers held in `before` and no longer do in `after`, on top of what they had `lost` already. */
export function withLosses(lost: Holding[], before: JsonObject, after: JsonObject, manager: string): Holding[] {
  const remaining = holdingsOf(after);
  const losses = holdingsOf(before).map((holding) => {
    const held = idsOf(remaining.filter((other) => isSameHolder(holding, other)));
    return { ...holding, members: holding.members.filter((member) => !held.has(canonicalJson(member))) };
  });
  return joined([...lost, ...losses.filter((holding) => holding.manager !== manager)]);
}

/** The `managedFields` in which `manager` holds only what is `kept`, or undefined if that is so already. */
export function handedBack(live: JsonObject, manager: string, kept: FieldPath[], lost: Holding[]): Json[] | undefined {
  const holdings = holdingsOf(live);
  const isKept = (member: Member): boolean => touching(kept)(pathOf(member));
  const filtered = (holding: Holding, test: (member: Member) => boolean): Holding => ({
    ...holding,
    members: holding.members.filter(test),
  });
  const ours = holdings.filter((holding) => holding.manager === manager);
  const released = idsOf(ours.map((holding) => filtered(holding, (member) => !isKept(member))));
  if (released.size === 0) return undefined;
  const entries = joined([
    ...holdings.map((holding) => (holding.manager === manager ? filtered(holding, isKept) : holding)),
    ...lost.map((holding) => filtered(holding, (member) => released.has(canonicalJson(member)))),
  ]).map(({ members, ...holder }) => ({ ...holder, fieldsType: "FieldsV1", fieldsV1: treeOf(members) }));
  // An empty list would mean "no change".
  return entries.length > 0 ? entries : [{}];
}

/** The fields that someone holds by server-side apply, which the provider itself never uses. */
export function appliedFields(live: JsonObject | undefined): FieldPath[] {
  return holdingsOf(live).flatMap(({ operation, members }) => (operation === "Apply" ? members.map(pathOf) : []));
}

function holdingsOf(object: JsonObject | undefined): Holding[] {
  const entries = (fieldAt(object, ["metadata", "managedFields"]) ?? []) as unknown as (Holding & {
    fieldsV1?: Tree;
  })[];
  return entries.map(({ fieldsV1 = {}, ...holder }) => ({ ...holder, members: membersOf(fieldsV1) }));
}

function isSameHolder(a: Holding, b: Holding): boolean {
  const isSameVersion = a.operation === "Apply" || a.apiVersion === b.apiVersion;
  return a.manager === b.manager && a.operation === b.operation && a.subresource === b.subresource && isSameVersion;
}

/** One for each holder that holds anything. */
function joined(holdings: Holding[]): Holding[] {
  return holdings
    .filter((holding, index) => holdings.findIndex((other) => isSameHolder(holding, other)) === index)
    .map((holding) => {
      const ids = idsOf(holdings.filter((other) => isSameHolder(holding, other)));
      return { ...holding, members: [...ids].map((id) => JSON.parse(id) as Member) };
    })
    .filter(({ members }) => members.length > 0);
}

function idsOf(holdings: Holding[]): Set<string> {
  return new Set(holdings.flatMap(({ members }) => members.map(canonicalJson)));
}

/** A leaf is a member, and so is a node with the key ".". */
function membersOf(tree: Tree): Member[] {
  return Object.entries(tree).flatMap(([key, child]) => {
    if (key === ".") return [[]];
    return Object.keys(child).length === 0 ? [[key]] : membersOf(child).map((member) => [key, ...member]);
  });
}

function treeOf(members: Member[]): Tree {
  if (members.every((member) => member.length === 0)) return {};
  const groups = [...Map.groupBy(members, ([key = "."]) => key)];
  return Object.fromEntries(groups.map(([key, group]) => [key, treeOf(group.map((member) => member.slice(1)))]));
}

function pathOf(member: Member): FieldPath {
  return member.map((key) => {
    if (key.startsWith("k:")) return { key: JSON.parse(key.slice(2)) as JsonObject };
    return key.startsWith("v:") ? { member: JSON.parse(key.slice(2)) as Json } : key.slice(2);
  });
}
