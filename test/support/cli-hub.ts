import { existsSync } from "node:fs";
import path from "node:path";
import { execa } from "execa";
import { inheritedVariables } from "../../lab/variables.ts";
import { entryPoint } from "../../lib/platform/installation.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { runCli, type CommandOptions, type CommandResult } from "./lab.ts";
import { eventually } from "./poll.ts";
import { startRedis } from "./services.ts";

export interface CliHub {
  configFile: string;
  agentPort: number;
  stackfleet: (args: string[], options?: CommandOptions) => Promise<CommandResult>;
  /** What the command prints with `-o json`. Throws if it fails. */
  json: <Result = Record<string, unknown>[]>(args: string[], options?: CommandOptions) => Promise<Result>;
  /** Sends SIGTERM to the hub, and gives its exit code. */
  terminate: () => Promise<number | undefined>;
  stop: () => Promise<void>;
}

/** `stackfleet hub` on a Redis of its own, with no agents. Its settings come half as flags and half as variables. */
export async function startCliHub(bin = entryPoint("cli/main")): Promise<CliHub> {
  const [redis, dir] = await Promise.all([startRedis(), makeTemporaryFolder("hub")]);
  const agentPort = await reservePort();
  const configFile = path.join(dir, "config.yaml");
  const hub = execa(process.execPath, [bin, "hub", "--data-dir", dir, "--api-port", "0"], {
    env: {
      ...inheritedVariables(),
      STACKFLEET_REDIS: redis.url,
      STACKFLEET_AGENT_PORT: String(agentPort),
      STACKFLEET_HTTP_PORT: "0",
      STACKFLEET_ALLOW_FILE_URLS: "true",
    },
    extendEnv: false,
    reject: false,
    forceKillAfterDelay: 30_000,
  });
  const terminate = async () => {
    hub.kill("SIGTERM");
    return (await hub).exitCode;
  };
  const stop = stopper(dir, () => terminate().then(redis.stop));
  let hasEnded = false;
  void hub.then(() => (hasEnded = true));
  await eventually(() => {
    if (!hasEnded && !existsSync(configFile)) throw new Error("The hub has not written its config.yaml.");
  });
  if (!existsSync(configFile)) throw new Error(`The hub ended:\n${(await stop().then(() => hub)).stderr}`);

  const stackfleet: CliHub["stackfleet"] = (args, { env, ...rest } = {}) =>
    runCli(args, { ...rest, env: { STACKFLEET_CONFIG: configFile, ...env } });
  const json: CliHub["json"] = async (args, options) => {
    const { exitCode, stdout, stderr } = await stackfleet([...args, "-o", "json"], options);
    if (exitCode !== 0) throw new Error(`stackfleet ${args.join(" ")} exited with ${exitCode}:\n${stderr}`);
    return JSON.parse(stdout) as never;
  };
  return { configFile, agentPort, stackfleet, json, terminate, stop };
}
