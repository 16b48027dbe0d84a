// Whatever locates a stack's state or its objects is rendered with the names that it was first deployed under.
import { namesOf } from "../../lib/model/aliases.ts";
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";
import { stackId } from "./ids.ts";
import type { CustomerRecord, SetRecord } from "./inputs.ts";
import type { Site } from "./render.ts";

export interface FirstNames {
  set: string;
  customer?: string;
  /** `${customer}` in its namespace, where that is an earlier name than `customer`. */
  inNamespace?: string;
}

const LASTING_FIELDS = ["stack", "backend", "secretsProvider"];
const LASTING_VARIABLES = ["PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"];

/** For a stack that is deployed now. It shares the namespace of its customer's older stacks. */
export function firstNamesOf(set: string, customer?: Pick<CustomerRecord, "name" | "deployedAs">): FirstNames {
  return { set, customer: customer?.name, inNamespace: customer?.deployedAs };
}

/** The site as it was named then. */
export function firstSite(site: Site, use: "state" | "namespace"): Site {
  if (!site.firstNames) return site;
  const { set, customer, inNamespace } = site.firstNames;
  const name = use === "namespace" ? (inNamespace ?? customer) : customer;
  if (set === site.set && name === customer && name === site.customer?.name) return site;
  return {
    ...site,
    id: idUnder(site.id, set, customer),
    set,
    customer: site.customer && { ...site.customer, name: name ?? site.customer.name },
  };
}

/** The part of a template that says where the state is and what opens it. */
export function lastingPart(template: JsonObject): JsonObject {
  const envRefs = only(template.envRefs, LASTING_VARIABLES);
  return { ...only(template, LASTING_FIELDS), ...(Object.keys(envRefs).length > 0 && { envRefs }) };
}

/** Every id that a stack may have had, its own first. */
export function formerIds(
  id: string,
  set: Pick<SetRecord, "name" | "aliases">,
  customer?: Pick<CustomerRecord, "name" | "aliases">,
): string[] {
  const subjects = customer ? namesOf(customer) : [undefined];
  return namesOf(set).flatMap((name) => subjects.map((subject) => idUnder(id, name, subject)));
}

function idUnder(id: string, set: string, customer: string | undefined): string {
  const [, subject = "", ...region] = id.split("/");
  return stackId(set, customer ?? subject, ...region);
}

export function only(value: Json | undefined, keys: string[]): JsonObject {
  return Object.fromEntries(Object.entries(isJsonObject(value) ? value : {}).filter(([key]) => keys.includes(key)));
}
