// The claims that a state gives its stack.
import path from "node:path";
import { kubeconfigText } from "../../lib/kube/kubeconfig.ts";
import type { Binding, Intent } from "../../lib/model/intent.ts";
import { placesAmong, type Surroundings } from "../checks/places.ts";
import { Session, type RunContext } from "../run/session.ts";
import { inspectState, type StateSummary } from "../run/state.ts";
import { Workspace } from "../run/workspace.ts";
import { claimsOf, type Claim } from "./claims.ts";

const READ_TIMEOUT_MS = 30_000;

/** An interrupted create may have written its object. */
export function claimsIn({ resources, pending }: StateSummary, surroundings: Surroundings): Claim[] {
  return claimsOf([...resources, ...pending], placesAmong(resources, surroundings));
}

/** As a run would have them, though the stack's folder may be empty. */
export async function surroundingsAtRest(session: Session, binding: Binding): Promise<Surroundings> {
  const { kubeconfig: agent, dataDir } = session.context;
  const ambient = (await session.variables()).KUBECONFIG || kubeconfigText(agent);
  const projectDir = path.join(new Workspace(dataDir, binding).source, session.intent.spec.repoDir ?? "");
  return { agent, ambient, projectDir };
}

/** For a stack that has no run under way. It needs no source. */
export function readClaims(context: RunContext, intent: Intent, binding: Binding): Promise<Claim[]> {
  return Session.run(context, { intent, signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, async (session) => {
    const state = await inspectState(await session.openScratchCli(await session.destinationAsBound(binding)));
    return claimsIn(state, await surroundingsAtRest(session, binding));
  });
}
