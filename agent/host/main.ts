// A program: the `pulumi-language-nodejs` plugin, for a plain `pulumi up`. The CLI starts it and reads its port.
import { runProcess } from "../../lib/platform/process.ts";
import { startProbeRelay } from "../../lib/platform/probe-relay.ts";
import { startLanguageHost, type Launch } from "./server.ts";

const PARENT_CHECK_MS = 1000;

const stopping = new AbortController();
const launch = (): Promise<Launch> => Promise.resolve({ engineAddress: process.argv.at(-1) ?? "", env: process.env });
const host = await startLanguageHost({ launch, env: {}, isBuilt: false, start: runProcess }, stopping.signal);

function stop(): void {
  stopping.abort();
  void host.stop().then(() => process.exit());
}

process.on("SIGINT", stop).on("SIGTERM", stop);
// A CLI that was killed tells nobody.
const parent = process.ppid;
setInterval(() => {
  if (process.ppid !== parent) stop();
}, PARENT_CHECK_MS);

process.stdout.write(`${await startProbeRelay(host.port)}\n`);
