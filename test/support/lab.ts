import { execa } from "execa";
import type { RequestOptions } from "node:https";
import path from "node:path";
import { get } from "../../lab/http.ts";
import { inheritedVariables } from "../../lab/variables.ts";
import { credentialsOf } from "../../lib/kube/credentials.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { entryPoint, packageRoot } from "../../lib/platform/installation.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { startClusters, startRedis, usesDocker } from "./services.ts";

const COMMAND_TIMEOUT_MS = 15 * 60_000;

export interface CommandResult {
  /** -1 if a signal ended it. */
  exitCode: number;
  stdout: string;
  stderr: string;
}

export interface CommandOptions {
  input?: string;
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** An installed `stackfleet`, to run in place of the source. */
  bin?: string;
}

export interface TestLabOptions {
  /** Each cluster's region, by name. */
  clusters: Record<string, string>;
  /** Labels, by cluster. */
  labels?: Record<string, Record<string, string>>;
  hubs?: number;
  concurrency?: number;
  /** Use the lab's own Redis and control planes even if there is Docker, so that the test can kill them. */
  processesOnly?: boolean;
}

export interface TestLab {
  dir: string;
  /** Runs the real CLI against this lab. An exit code is never thrown. */
  stackfleet: (args: string[], options?: CommandOptions) => Promise<CommandResult>;
  /** What the command prints with `-o json`. Throws if it fails. */
  json: <Result = unknown>(args: string[]) => Promise<Result>;
  /** GETs a path of a cluster's API. Throws, with the status in the message, unless the answer is 200. */
  kube: <Result = unknown>(cluster: string, apiPath: string) => Promise<Result>;
  kubeconfig: (cluster: string) => string;
  kill: (part: string) => Promise<void>;
  start: (part: string) => Promise<void>;
  /** Stops everything and removes the folder. */
  stop: () => Promise<void>;
}

/** Runs the CLI, with no variable that could point it at a real hub. */
export async function runCli(args: string[], options: CommandOptions = {}): Promise<CommandResult> {
  const { input = "", cwd, env, bin = entryPoint("cli/main") } = options;
  const { exitCode, stdout, stderr } = await execa(process.execPath, [bin, ...args], {
    input,
    cwd,
    env: { ...inheritedVariables(), STACKFLEET_LAB_REDIS: undefined, ...env },
    extendEnv: false,
    reject: false,
    timeout: COMMAND_TIMEOUT_MS,
  });
  return { exitCode: exitCode ?? -1, stdout, stderr };
}

/** Runs the built command, as `npm run demo` does, in a folder that also takes its temporary files. */
export function runDemo(folder: string, ...args: string[]) {
  const bin = path.join(packageRoot, "bin", "stackfleet.js");
  return execa(process.execPath, [bin, "demo", ...args], { cwd: folder, env: { TMPDIR: folder }, reject: false });
}

/** The lab in `dir`, whoever has started it. */
export function labIn(
  dir: string,
  bin?: string,
): Omit<TestLab, "stop"> & { succeed: (args: string[]) => Promise<string> } {
  const kubeconfig = (cluster: string) => path.join(dir, "clusters", cluster, "kubeconfig");
  const stackfleet: TestLab["stackfleet"] = (args, { env, ...rest } = {}) =>
    runCli(args, { bin, ...rest, env: { STACKFLEET_CONFIG: path.join(dir, "config.yaml"), ...env } });
  const succeed = async (args: string[]) => {
    const { exitCode, stdout, stderr } = await stackfleet(args);
    if (exitCode !== 0) throw new Error(`stackfleet ${args.join(" ")} exited with ${exitCode}:\n${stderr}`);
    return stdout;
  };
  const onPart = async (verb: string, part: string) => {
    await succeed(["lab", verb, part, "--dir", dir]);
  };
  return {
    dir,
    stackfleet,
    succeed,
    kubeconfig,
    json: async (args) => JSON.parse(await succeed([...args, "-o", "json"])) as never,
    kube: (cluster, apiPath) => kubeGet(kubeconfig(cluster), apiPath),
    kill: (part) => onPart("kill", part),
    start: (part) => onPart("start", part),
  };
}

export async function startLab(options: TestLabOptions): Promise<TestLab> {
  const { clusters, labels = {}, hubs, concurrency, processesOnly } = options;
  const lab = labIn(await makeTemporaryFolder("lab"));
  const { dir } = lab;
  const outside =
    !processesOnly && (await usesDocker()) ? await startOutsideServices(Object.keys(clusters)) : undefined;
  const stop = stopper(dir, async () => {
    await lab.stackfleet(["lab", "down", "--dir", dir]);
    await outside?.stop();
  });
  const flags = [
    ...Object.entries(clusters).map(([name, region]) => `--cluster=${name}=${region}`),
    ...Object.entries(labels).flatMap(([name, pairs]) =>
      Object.entries(pairs).map(([key, value]) => `--label=${name}:${key}=${value}`),
    ),
    ...(hubs === undefined ? [] : [`--hubs=${hubs}`]),
    ...(concurrency === undefined ? [] : [`--concurrency=${concurrency}`]),
    ...(outside?.flags ?? []),
  ];
  await lab.succeed(["lab", "up", "--dir", dir, ...flags]).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  return { ...lab, stop };
}

/** GETs a path of the API of the cluster in a kubeconfig file. */
export async function kubeGet<Result = unknown>(kubeconfigFile: string, apiPath: string): Promise<Result> {
  const options: RequestOptions = {};
  const server = await credentialsOf(await loadKubeconfig(kubeconfigFile)).applyTo(options);
  return JSON.parse(await get(server + apiPath, options)) as Result;
}

async function startOutsideServices(names: string[]) {
  const redis = await startRedis();
  const clusters = await startClusters(names.length);
  return {
    flags: [
      `--redis=${redis.url}`,
      ...names.map((name, index) => `--kubeconfig=${name}=${clusters[index]!.kubeconfig}`),
    ],
    stop: () => Promise.all([redis, ...clusters].map((service) => service.stop())),
  };
}
