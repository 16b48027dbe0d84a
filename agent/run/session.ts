import { mkdtemp } from "node:fs/promises";
import path from "node:path";
import type { Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { splitCredentials } from "../../lib/model/backend-url.ts";
import { backendLocation, type Binding, type Intent } from "../../lib/model/intent.ts";
import { mapSecretValues } from "../../lib/model/secret-fields.ts";
import type { Builds } from "../build/builds.ts";
import { readProject, type Project } from "../build/project.ts";
import { timeStep } from "../measures.ts";
import type { Ownership } from "../ownership/ownership.ts";
import type { References, ReferencesFor } from "../references.ts";
import type { ActiveRun } from "../schedule/runner.ts";
import type { Sources } from "../source/sources.ts";
import { checkBackend, chooseBackend } from "./backend.ts";
import { checkBinding } from "./binding.ts";
import { CarryOver } from "./carry-over.ts";
import { placementEnv, secretsAmong, withoutKubernetesAccess } from "./environment.ts";
import type { Journal } from "./journal.ts";
import { accountOf, checkOwnKubeconfig, grantKubeAccess } from "./kube-access.ts";
import { ownPassphrase } from "./passphrase.ts";
import { PulumiCli } from "./pulumi-cli.ts";
import { Redactor } from "./redactor.ts";
import type { StateSummary } from "./state.ts";
import type { Turns } from "./turns.ts";
import { readVariables, type Variables } from "./variables.ts";
import { Workspace } from "./workspace.ts";

/** What all of an agent's stacks share. */
export interface RunContext {
  dataDir: string;
  /** Holds the folders of commands that run outside a stack's own. */
  scratchDir: string;
  kubeconfig: Kubeconfig;
  clusterUid: string;
  inherited: NodeJS.ProcessEnv;
  journal: Journal;
  turns: Turns;
  sources: Sources;
  builds: Builds;
  ownership: Ownership;
  referencesFor: ReferencesFor;
}

export interface FetchedProgram {
  tree: string;
  project: Project;
}

/** A binding, and its backend's URL with the credentials and options of today. */
export interface Destination {
  binding: Binding;
  backend: string;
}

/** One call of the runner for one stack. It reads each reference once, and no secret that it has met gets out of it. */
export class Session {
  readonly context: RunContext;
  readonly intent: Intent;
  readonly references: References;
  readonly #redactor: Redactor;
  readonly #ended = new AbortController();
  readonly #cleanUps: (() => Promise<void>)[] = [];
  #variables: Promise<Variables> | undefined;

  static async run<Result>(
    context: RunContext,
    { intent, signal }: { intent: Intent; signal: AbortSignal },
    work: (session: Session) => Promise<Result>,
  ): Promise<Result> {
    const session = new Session(context, intent, signal);
    try {
      return await work(session);
    } catch (error) {
      throw session.#redactor.redactError(error);
    } finally {
      session.#ended.abort();
      // The outcome matters more, and the next attempt starts by tidying.
      await Promise.allSettled(session.#cleanUps.map((cleanUp) => cleanUp()));
    }
  }

  private constructor(context: RunContext, intent: Intent, signal: AbortSignal) {
    this.context = context;
    this.intent = intent;
    this.references = context.referencesFor(intent.namespace, signal);
    this.#redactor = new Redactor(this.references.secretValues);
    this.references.hide(secretsAmong(context.inherited));
    // Of Git's credentials, those that are secret are hidden when they are read.
    mapSecretValues({ ...intent.spec, gitAuth: null }, (value) => (this.references.hide([value]), value));
  }

  /** It may outlive the session. */
  get redact(): (text: string) => string {
    return this.#redactor.redact;
  }

  /** The same run, with a log that hides secrets. */
  guard(run: ActiveRun): ActiveRun {
    return { ...run, log: (text) => run.log(this.#redactor.redact(text)) };
  }

  async fetch(): Promise<FetchedProgram> {
    const tree = await timeStep("source", () => this.context.sources.fetch(this.intent, this.references));
    return { tree, project: readProject(tree, this.intent.spec.repoDir) };
  }

  variables(): Promise<Variables> {
    return (this.#variables ??= readVariables(this.intent.spec, this.references));
  }

  /** Where the intent leads. Throws if that is not the state of `held`, the binding in force. */
  async destinationOf(project: Project, held: Binding | undefined): Promise<Destination> {
    const backend = await this.#chooseBackend(project.backend);
    const { clusterUid } = this.context;
    const binding = {
      clusterUid,
      backend: this.#publish(backend),
      project: project.name,
      stack: this.intent.pulumiStack,
    };
    checkBinding(binding, held);
    return { binding, backend };
  }

  /** The way to a bound state that needs no source. A Secret or ConfigMap that is gone counts as the last run saw it. */
  async destinationAsBound(binding: Binding): Promise<Destination> {
    const { objects, backendUrl } = (await this.carryOverOf(binding)).content;
    this.references.fallBackOn(objects);
    const chosen = await this.#chooseBackend(backendUrl ?? binding.backend);
    const isSamePlace = backendLocation(splitCredentials(chosen).url) === backendLocation(binding.backend);
    const backend = isSamePlace ? chosen : (backendUrl ?? binding.backend);
    this.#publish(backend);
    return { binding, backend };
  }

  async carryOverOf(binding: Binding): Promise<CarryOver> {
    const carryOver = await CarryOver.open(new Workspace(this.context.dataDir, binding));
    this.references.hide(carryOver.content.secretOutputs);
    return carryOver;
  }

  /** The CLI in the stack's own folder, which only the one attempt under way may use. */
  openCli(destination: Destination): Promise<PulumiCli> {
    const workspace = new Workspace(this.context.dataDir, destination.binding);
    this.#cleanUps.push(() => workspace.tidy());
    return this.#cliIn(workspace, destination);
  }

  /** The CLI in a folder of its own, with no way into Kubernetes. */
  async openScratchCli(destination: Destination): Promise<PulumiCli> {
    const { dataDir, scratchDir } = this.context;
    const workspace = new Workspace(dataDir, destination.binding, await mkdtemp(scratchDir + path.sep));
    this.#cleanUps.push(() => workspace.remove());
    return this.#cliIn(workspace, destination);
  }

  /** The agent's own passphrase for the state, if the run is to use that. */
  async passphraseFor(cli: PulumiCli, state: StateSummary): Promise<string | undefined> {
    const passphrase = await ownPassphrase(cli.workspace, state, cli.env);
    if (passphrase !== undefined) this.references.hide([passphrase]);
    return passphrase;
  }

  async grantKubeAccess({ workspace }: PulumiCli): Promise<void> {
    await checkOwnKubeconfig(await this.variables(), this.references);
    await grantKubeAccess(workspace, this.context.kubeconfig, this.intent, this.references, this.#ended.signal);
  }

  async #chooseBackend(projectBackend: string | undefined): Promise<string> {
    const { inherited } = this.context;
    return chooseBackend({ spec: this.intent.spec, variables: await this.variables(), inherited, projectBackend });
  }

  /** A backend's place is shown in the binding, wherever it was read from. Its credentials are not. */
  #publish(backend: string): string {
    const { url, credentials } = splitCredentials(backend);
    for (const secret of this.references.secretValues) {
      if (secret.trim() === url) this.references.secretValues.delete(secret);
    }
    this.references.hide(credentials);
    return url;
  }

  async #cliIn(workspace: Workspace, { backend }: Destination): Promise<PulumiCli> {
    const { inherited, journal, turns, sources } = this.context;
    checkBackend(backend, this.references.allowsFileUrls);
    const variables = await this.variables();
    await workspace.prepare();
    const env = {
      ...(accountOf(this.intent.spec) === undefined ? inherited : withoutKubernetesAccess(inherited)),
      ...variables,
      ...placementEnv(this.intent),
      ...workspace.env,
      KUBECONFIG: variables.KUBECONFIG || workspace.kubeconfigFile,
      // A PATH that was written for another image must not hide Pulumi and its plugins.
      PATH: [variables.PATH, inherited.PATH].filter(Boolean).join(path.delimiter),
    };
    const { signal } = this.references;
    return new PulumiCli({
      workspace,
      journal,
      turns,
      cache: sources.cache,
      redactor: this.#redactor,
      backend,
      env,
      signal,
    });
  }
}
