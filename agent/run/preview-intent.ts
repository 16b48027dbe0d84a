import type { Binding } from "../../lib/model/intent.ts";
import type { Preview, PreviewedChange } from "../../lib/model/preview.ts";
import { isObjectChange } from "../checks/object-changes.ts";
import { objectionTo } from "../checks/objections.ts";
import { changesOf, planOf, surroundingsOf, verbOf, type Plan } from "../checks/plan.ts";
import { baselineOf, keepsBaseline, preview } from "../checks/preview.ts";
import type { ActiveRun } from "../schedule/runner.ts";
import { configure, installProgram, type OpenRun, type Site } from "./lay-out.ts";
import { parseUrn, type Step } from "./resources.ts";
import type { Session } from "./session.ts";
import { readConfig } from "./stack-config.ts";
import { inspectState, stateMissing } from "./state.ts";

/** It has no id and no log, and since `remember` precedes every write to a state, it can make none. */
const NO_RUN: ActiveRun = {
  history: { touched: true, deployed: true },
  log: () => undefined,
  setChanges: () => undefined,
  setPermalink: () => undefined,
  remember: () => Promise.reject(new Error("A preview must not write to the state.")),
};

/** Lays the session's intent out in the folder of a deployed stack. The session's end leaves that as the last run did. */
export async function openPreview(session: Session, binding: Binding): Promise<{ open: OpenRun; site: Site }> {
  const { intent } = session;
  const program = await session.fetch();
  const destination = await session.destinationOf(program.project, binding);
  const config = await readConfig(intent, session.references);
  const lookingCli = await session.openCli(destination);
  const state = await inspectState(lookingCli);
  if (state.content !== "resources") throw stateMissing({ binding, intent }, state.content);
  const cli = lookingCli.withPassphrase(await session.passphraseFor(lookingCli, state));
  const carryOver = await session.carryOverOf(binding);
  carryOver.detach();
  await cli.workspace.setAside();
  await session.grantKubeAccess(cli);

  const open: OpenRun = { session, cli, state, carryOver, run: NO_RUN };
  const site = await installProgram(open, program);
  await configure(open, program, config);
  return { open, site };
}

export async function previewIntent(session: Session, binding: Binding): Promise<Preview> {
  const { open, site } = await openPreview(session, binding);
  const { steps, failure } = await preview(open, site, session.intent.spec);
  if (failure) throw failure;
  const plan = planOf(steps, open.state.resources, surroundingsOf(session, site));
  return {
    changes: changesOf(plan, "create", "update", "replace", "delete").map((step) => describe(step, session.redact)),
    objection: foreseeObjection(open, plan),
  };
}

function foreseeObjection({ session, carryOver, run }: OpenRun, plan: Plan): string | undefined {
  const [before, { maxDeletes }] = [carryOver.content.baseline, session.intent];
  if (maxDeletes === undefined && keepsBaseline(session, before)) return undefined;
  return objectionTo(plan, { before, now: baselineOf(session), maxDeletes, accepted: undefined, log: run.log })?.reason;
}

function describe(step: Step, redact: (text: string) => string): PreviewedChange {
  const { type, name } = parseUrn(step.urn);
  const kind = type.startsWith("kubernetes:") || isObjectChange(step) ? type.slice(type.lastIndexOf(":") + 1) : type;
  return { op: verbOf(step), kind, name: redact(name), properties: (step.diffs ?? []).map(redact).sort() };
}
