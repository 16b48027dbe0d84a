import path from "node:path";
import { readTextIfPresent } from "../../lib/platform/files.ts";
import { runtimeEnv } from "../build/builds.ts";
import { copyBuild } from "../build/copy.ts";
import { timeStep } from "../measures.ts";
import type { ActiveRun, StateHistory } from "../schedule/runner.ts";
import type { CarryOver } from "./carry-over.ts";
import { chooseEncryption, Encrypter } from "./encryption.ts";
import { collectorEnv } from "./environment.ts";
import { givesPassphrase } from "./passphrase.ts";
import { settlePendingOperations } from "./pending-operations.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import type { FetchedProgram, Session } from "./session.ts";
import { applyConfig, stackFileOf, type ConfigEntry } from "./stack-config.ts";
import { StackFile } from "./stack-file.ts";
import type { StateSummary } from "./state.ts";
import { replaceFile } from "./workspace.ts";

/** A run that has passed its checks. */
export interface OpenRun {
  session: Session;
  cli: PulumiCli;
  state: StateSummary;
  carryOver: CarryOver;
  run: ActiveRun;
}

/** Where operations run, and the CLI with the variables that the project's runtime needs. */
export interface Site {
  projectDir: string;
  runtime: string;
  cli: PulumiCli;
}

/** Records that the state is about to change, and settles what an interrupted run has left in it. */
export async function beginChanges({ state, run }: OpenRun, site: Site, history: Partial<StateHistory>): Promise<void> {
  await run.remember({
    touched: true,
    ...history,
    ...(!state.isUnsettled && { wasSettled: true, pendingCreates: undefined }),
  });
  if (state.isUnsettled) await settlePendingOperations(site.cli, site.projectDir, run);
}

/** Gives the stack a fresh copy of the built program. */
export async function installProgram(
  { session, cli, state, run }: OpenRun,
  { tree, project }: FetchedProgram,
): Promise<Site> {
  const { source } = cli.workspace;
  const progress = (line: string): void => run.log(`${line}\n`);
  const { context, references } = session;
  const variables = await session.variables();
  await timeStep("build", async () =>
    copyBuild(await context.builds.build(tree, project, progress, references.signal, variables), source),
  );
  const projectDir = path.join(source, project.dir);
  const env = { ...collectorEnv(state, cli.env), ...runtimeEnv(project, projectDir, cli.env) };
  return { projectDir, runtime: project.runtime, cli: cli.withVariables(env) };
}

/** Writes the stack's file into the installed program, and creates the stack if the backend lacks it. */
export function configure(open: OpenRun, program: FetchedProgram, config: ConfigEntry[]): Promise<StackFile> {
  return timeStep("config", () => writeStackFile(open, program, config));
}

async function writeStackFile(open: OpenRun, { project }: FetchedProgram, config: ConfigEntry[]): Promise<StackFile> {
  const { session, cli, state, carryOver, run } = open;
  const { spec } = session.intent;
  const name = stackFileOf(project, cli.workspace.binding);
  const target = path.join(cli.workspace.source, name);
  const checkedIn = (await readTextIfPresent(target)) ?? "";
  // The draft shows what is wrong with the config before the stack is created, and which checked-in secrets are left.
  const [draft, file] = [new StackFile(name, checkedIn, project.name), new StackFile(name, checkedIn, project.name)];
  applyConfig(draft, config);

  const encryption = chooseEncryption({
    file: draft,
    inState: state.secretsProvider,
    wanted: spec.secretsProvider,
    hasUsersPassphrase: givesPassphrase(cli.env) && !cli.hasOwnPassphrase,
  });
  const encrypter = new Encrypter(cli, carryOver, encryption);
  if (state.content === "absent") {
    await run.remember({ touched: true });
    await encrypter.createStack(run);
  }
  applyConfig(
    file,
    config,
    await encrypter.encrypt(config.flatMap((entry) => ("secret" in entry ? entry.secret : []))),
  );
  file.encryption = encrypter.encryption;
  file.addEnvironments(spec.environment ?? []);
  await replaceFile(target, file.toString());
  return file;
}
