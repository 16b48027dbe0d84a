// A rename with no alias: Pulumi writes the live object under its new URN, then deletes it under the old one.
import { digestOf } from "../../lib/model/json.ts";
import { OBJECT_APPLY_TYPE } from "../../lib/model/object-changes.ts";
import { isManaged, knownText, parseUrn, providerUrnOf, type StateResource } from "../run/resources.ts";
import { isObjectChange, targetOf } from "./object-changes.ts";
import { describeObject, objectKey, objectsOf, type KubeObject } from "./objects.ts";
import { changesOf, type Plan } from "./plan.ts";

/** A live object that the program still declares, and that the update would delete all the same. */
export interface Casualty {
  what: string;
  /** It is deleted as `doomed`, and declared as `heir`. */
  doomed: StateResource;
  heir: StateResource;
  /** False if the two only look alike, as when a provider's cluster cannot be told. */
  isCertain: boolean;
  /** The heir is a new resource that stands for just what the doomed one did, so an alias joins the two. */
  isRename: boolean;
}

export function casualtiesOf(plan: Plan): Casualty[] {
  const created = new Set(changesOf(plan, "create").map(({ urn }) => urn));
  const declared = plan.steps.flatMap(({ op, new: after }) =>
    after && isManaged(after) && ["same", "update", "create", "replace", "import"].includes(op) ? after : [],
  );
  const heirs = Map.groupBy(declared.flatMap(declaredBy), ({ key }) => key);

  return changesOf(plan, "delete", "replace").flatMap(({ op, urn, old: doomed }) => {
    if (!doomed || doomed.retainOnDelete) return [];
    for (const { key, object, isWhole } of identitiesOf(doomed)) {
      for (const heir of heirs.get(key) ?? []) {
        const likeness = heir.resource.urn === urn ? "distinct" : compare(plan, doomed, object, heir);
        if (likeness === "distinct") continue;
        // No alias leads from one provider's resource to another's.
        const isAlike = isWhole && heir.isWhole && isObjectChange(doomed) === isObjectChange(heir.resource);
        const isRename = op === "delete" && created.has(heir.resource.urn) && isAlike;
        if (!object && !isRename) continue;
        const what = object ? describeObject(object) : `${doomed.type} ${physicalName(doomed) ?? ""}`;
        return { what, doomed, heir: heir.resource, isCertain: likeness === "same", isRename };
      }
    }
    return [];
  });
}

interface Identity {
  key: string;
  resource: StateResource;
  object?: KubeObject;
  /** False for one of a Helm release's objects. */
  isWhole: boolean;
}

/** An ObjectApply wants its object to exist, also where it finds it there. */
function declaredBy(resource: StateResource): Identity[] {
  const object = resource.type === OBJECT_APPLY_TYPE ? targetOf(resource) : undefined;
  return object ? [{ key: objectKey(object), resource, object, isWhole: true }] : identitiesOf(resource);
}

/** Outside Kubernetes there is no general rule, so a resource is known by its type, provider, name and plain inputs. */
function identitiesOf(resource: StateResource): Identity[] {
  const objects = objectsOf(resource);
  if (objects.length > 0 || resource.type.startsWith("kubernetes:") || physicalName(resource) === undefined) {
    return objects.map((object, index) => ({ key: objectKey(object), resource, object, isWhole: index === 0 }));
  }
  const plain = Object.entries(resource.inputs ?? {}).filter(([, value]) => typeof value !== "object");
  const key = digestOf([resource.type, providerUrnOf(resource), Object.fromEntries(plain)]);
  return [{ key, resource, isWhole: true }];
}

function physicalName({ inputs }: StateResource): string | undefined {
  return knownText(inputs?.name) ?? knownText(inputs?.bucket);
}

function compare(
  plan: Plan,
  doomed: StateResource,
  object: KubeObject | undefined,
  heir: Identity,
): "same" | "alike" | "distinct" {
  if (!object || !heir.object) return "alike";
  // The preview's dry run of an object that exists gives that object's UID.
  if (object.uid !== undefined && object.uid === heir.object.uid) return "same";
  const [before, after] = [plan.placeBefore(doomed), plan.placeAfter(heir.resource)];
  if (before !== undefined && after !== undefined) return before === after ? "same" : "distinct";
  if (object.uid !== undefined && heir.object.uid !== undefined && doomed.provider !== heir.resource.provider) {
    return "distinct";
  }
  return doomed.provider === heir.resource.provider ? "same" : "alike";
}

/** What to write in the program, one line for each resource that needs something. */
export function fixesFor({ steps }: Plan, casualties: Casualty[]): string[] {
  const only = (op: string, side: "old" | "new"): Map<string | undefined, StateResource | null | undefined> =>
    new Map(steps.filter((step) => step.op === op).map((step) => [step.urn, step[side]]));
  const [created, deleted] = [only("create", "new"), only("delete", "old")];
  const formerUrns = new Map<string | undefined, string | undefined>(steps.map(({ urn, old }) => [urn, old?.urn]));

  const aliasesJoining = (before: StateResource, after: StateResource): string[] => {
    const [was, is] = [parseUrn(before.urn), parseUrn(after.urn)];
    const [oldParent, newParent] = [deleted.get(before.parent), created.get(after.parent)];
    // A child inherits its parent's alias, and a name that starts with the parent's follows that one's.
    const inherited = oldParent && newParent ? aliasesJoining(oldParent, newParent) : undefined;
    const [oldPrefix, newPrefix] = [oldParent, newParent].map((parent) => parseUrn(parent?.urn ?? "").name);
    const followsParent = inherited && newPrefix !== undefined && is.name.startsWith(newPrefix);
    const expectedName = followsParent ? `${oldPrefix ?? ""}${is.name.slice(newPrefix.length)}` : is.name;
    const fields = [
      ...(was.name === expectedName ? [] : [`name: ${JSON.stringify(was.name)}`]),
      ...(was.type === is.type ? [] : [`type: ${JSON.stringify(was.type)}`]),
      ...(inherited || before.parent === (formerUrns.get(after.parent) ?? after.parent) ? [] : [parentField(before)]),
    ];
    // Pulumi YAML long took only the second form.
    const forms = `aliases: [{ ${fields.join(", ")} }] or, for this stack alone, aliases: [${JSON.stringify(before.urn)}]`;
    const own = `${is.type} ${JSON.stringify(is.name)}: ${forms}`;
    return [...(inherited ?? []), ...(fields.length > 0 ? [own] : [])];
  };

  const fixes = casualties.flatMap(({ doomed, heir, isRename }) => {
    if (isRename) return aliasesJoining(doomed, heir);
    const { type, name } = parseUrn(doomed.urn);
    return `${type} ${JSON.stringify(name)}: no alias fits. Release it unchanged with retainOnDelete: true first.`;
  });
  return [...new Set(fixes)];
}

/** A URN holds its stack's name, and the alias must serve every stack of the program. */
function parentField({ parent = "" }: StateResource): string {
  if (parent === "" || parseUrn(parent).type === "pulumi:pulumi:Stack") return "parent: pulumi.rootStackResource";
  const rest = JSON.stringify(parent.slice(parent.indexOf("::")));
  return `parent: "urn:pulumi:" + pulumi.getStack() + ${rest}`;
}
