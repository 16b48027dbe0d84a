// A stack's Kubernetes resources in full, with their secrets in clear. They are held only until they are digested.
import type { Binding } from "../../lib/model/intent.ts";
import { isJsonObject, type Json } from "../../lib/model/json.ts";
import { isObjectChange } from "../checks/object-changes.ts";
import { placesAmong, type PlaceOf } from "../checks/places.ts";
import { surroundingsAtRest } from "../ownership/state-claims.ts";
import { SECRET_SIGNATURE, SIGNATURE_KEY } from "../run/events.ts";
import type { PulumiCli } from "../run/pulumi-cli.ts";
import type { StateResource } from "../run/resources.ts";
import type { Session } from "../run/session.ts";
import { readDeployment, summarize } from "../run/state.ts";

export interface RevealedState {
  resources: StateResource[];
  placeOf: PlaceOf;
  isSecret: (text: string) => boolean;
}

/** For a stack that has no run under way. A state on the volume costs a process only if a key service has its secrets. */
export async function revealState(session: Session, binding: Binding): Promise<RevealedState> {
  const cli = await session.openScratchCli(await session.destinationAsBound(binding));
  const deployment = await readDeployment(cli);
  let resources = (deployment === "absent" ? undefined : deployment?.resources) ?? [];
  const isRead = (resource: StateResource): boolean =>
    /^(kubernetes:|pulumi:providers:(kubernetes|stackfleet)$)/.test(resource.type) || isObjectChange(resource);
  if (resources.some((resource) => isRead(resource) && needsRevealing(resource))) {
    const state = summarize(deployment);
    const opener = cli.withPassphrase(await session.passphraseFor(cli, state));
    resources = (await opener.reveal(resources, state.secretsProvider)) ?? (await exportRevealed(opener));
  }
  const secrets = new Set<string>();
  const plain = resources.map((resource) =>
    isRead(resource) ? (unwrapSecrets(resource as unknown as Json, secrets) as unknown as StateResource) : resource,
  );
  const { redact } = session;
  return {
    resources: plain,
    placeOf: placesAmong(plain, await surroundingsAtRest(session, binding)),
    isSecret: (text) => secrets.has(text) || redact(text) !== text,
  };
}

async function exportRevealed(cli: PulumiCli): Promise<StateResource[]> {
  const args = ["stack", "export", "--show-secrets"];
  const { exitCode, stdout, tail } = await cli.query(cli.workspace.bareProjectDir, args);
  // The output of an export that was cut short, and a parser's message on it, would hold secrets.
  if (exitCode !== 0) throw cli.backendFailure(stdout === "" ? tail : "error: the export was cut short.");
  return parseExport(stdout);
}

/** A patch's undo record is always a secret, and is not needed here. */
function needsRevealing(resource: StateResource): boolean {
  const needed = isObjectChange(resource) ? [resource.outputs?.target, resource.outputs?.fields] : resource;
  return JSON.stringify(needed).includes(SECRET_SIGNATURE);
}

/** Adds the texts that were secrets by themselves to `secrets`. */
function unwrapSecrets(value: Json, secrets: Set<string>): Json {
  if (Array.isArray(value)) return value.map((item) => unwrapSecrets(item, secrets));
  if (!isJsonObject(value)) return value;
  if (value[SIGNATURE_KEY] === SECRET_SIGNATURE && typeof value.plaintext === "string") {
    const inner = JSON.parse(value.plaintext) as Json;
    if (typeof inner === "string") secrets.add(inner);
    return unwrapSecrets(inner, secrets);
  }
  // The provider keeps a definition's `x-kubernetes-*` fields with underscores.
  const asServed = (key: string): string => (key.startsWith("x_kubernetes_") ? key.replaceAll("_", "-") : key);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [asServed(key), unwrapSecrets(item, secrets)]));
}

function parseExport(text: string): StateResource[] {
  try {
    return (JSON.parse(text) as { deployment: { resources?: StateResource[] } }).deployment.resources ?? [];
  } catch {
    throw new Error("Pulumi's export of the state is not JSON.");
  }
}
