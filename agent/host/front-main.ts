// A program: a `pulumi-language-nodejs` plugin that notes how the CLI has started it, and relays to the agent's host.
import { writeFileSync } from "node:fs";
import { startProbeRelay } from "../../lib/platform/probe-relay.ts";
import type { Launch } from "./server.ts";

const { STACKFLEET_HOST_PORT: port, STACKFLEET_HOST_LAUNCH: file = "" } = process.env;
const launch: Launch = { engineAddress: process.argv.at(-1) ?? "", env: process.env };
writeFileSync(file, JSON.stringify(launch), { mode: 0o600 });
process.stdout.write(`${await startProbeRelay(Number(port))}\n`);
