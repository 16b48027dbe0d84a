import { AGENT_VOLUME } from "../../lib/model/intent.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import type { Variables } from "./variables.ts";

const PULUMI_CLOUD = "https://api.pulumi.com";
/** In a backend's query: a database's password, and the signature of an Azure SAS. */
const SECRET_PARAMETER = /^(password|sslpassword|sig)=/i;

export interface BackendChoices {
  spec: RunSpec;
  variables: Variables;
  /** What the agent passes to every run. */
  inherited: NodeJS.ProcessEnv;
  /** That of Pulumi.yaml. */
  projectBackend: string | undefined;
}

/** A URL, which may hold credentials, or `AGENT_VOLUME`. */
export function chooseBackend({ spec, variables, inherited, projectBackend }: BackendChoices): string {
  const cloud = { ...inherited, ...variables }.PULUMI_ACCESS_TOKEN ? PULUMI_CLOUD : undefined;
  const choices = [variables.PULUMI_BACKEND_URL, spec.backend, inherited.PULUMI_BACKEND_URL, projectBackend, cloud];
  return choices.find(Boolean) ?? AGENT_VOLUME;
}

/** Pulumi Cloud, or a service like it. It encrypts secrets and holds locks itself. */
export function isService(backend: string): boolean {
  return /^https?:\/\//.test(backend);
}

/** The URL that a binding records and the hub sees, and the credentials that were taken out of it. */
export function splitCredentials(backend: string): { url: string; credentials: string[] } {
  const [place = "", ...query] = backend.split("?");
  const [userInfo = "", password] = /(?<=^\w+:\/\/)[^/:]*:([^/]*)@/.exec(place) ?? [];
  const parameters = query.join("?").split("&").filter(Boolean);
  const open = parameters.filter((parameter) => !SECRET_PARAMETER.test(parameter)).join("&");
  const hidden = parameters.filter((parameter) => SECRET_PARAMETER.test(parameter));
  return {
    url: place.replace(userInfo, "") + (open && `?${open}`),
    credentials: [...(password ? [password] : []), ...hidden.map((text) => text.replace(SECRET_PARAMETER, ""))],
  };
}
