// Loaded before a program that the agent runs. It shortens the loading of packages, and begins it while the CLI starts.
import { createRequire } from "node:module";
import { useCodeCache, type CodeCacheOptions } from "./code-cache.ts";
import { loadSdkOnDemand } from "./sdk-on-demand.ts";

export interface QuickStart extends CodeCacheOptions {
  /** The folder of the program's @pulumi/pulumi. */
  sdk: string;
}

/** What only the engine can tell. It comes on standard input. */
export interface Order {
  args: string[];
  env: NodeJS.ProcessEnv;
}

/** The SDK loads these in any case. None of them reads the config, which is not there yet. */
const AHEAD = [
  "@opentelemetry/api",
  "source-map-support",
  "@grpc/grpc-js",
  ...["engine", "resource", "callback", "events", "provider"].map((service) => `./proto/${service}_grpc_pb`),
  "semver",
  "js-yaml",
  "@logdna/tail-file",
];

const { STACKFLEET_HOOK_SETTINGS: text } = process.env;
// A process or a thread that the program starts has this hook too, and gets no order.
delete process.env.STACKFLEET_HOOK_SETTINGS;
if (text !== undefined) {
  const settings = JSON.parse(text) as QuickStart;
  useCodeCache(settings);
  loadSdkOnDemand();
  loadAhead(settings.sdk);
  takeOrder();
}

function loadAhead(sdk: string): void {
  const require = createRequire(`${sdk}/index.js`);
  for (const name of AHEAD) {
    try {
      require(name);
    } catch {
      // If this SDK needs it at all, it will say what is wrong.
    }
  }
}

function takeOrder(): void {
  const input = process.getBuiltinModule("node:fs").readFileSync(0, "utf8");
  // The agent has gone. Success would mean a program that declares nothing.
  if (input === "") process.exit(1);
  const { args, env } = JSON.parse(input) as Order;
  process.argv.push(...args);
  Object.assign(process.env, env);
}
