// `stackfleet status` from a shell, against a hub with a fleet. SIMULATED: the fleet's stacks, which have no cluster.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import path from "node:path";
import { packageRoot } from "../../../lib/platform/installation.ts";
import { quote } from "../../../lib/platform/quote.ts";
import { pathWith } from "../../../lib/tools/tools.ts";
import { startCliHub } from "../../support/cli-hub.ts";
import { customer, pinnedSet } from "../../support/manifests.ts";
import { eventually } from "../../support/poll.ts";
import type { Bench } from "../harness/bench.ts";
import { median, rounded } from "../harness/figure.ts";

const STACKFLEET = path.join(packageRoot, "bin/stackfleet.js");
const [CUSTOMERS, REGIONS] = [100, ["ap", "eu", "us"]];
const COUNTED = new RegExp(` and ${CUSTOMERS * REGIONS.length - 1} more `);

export async function measure(bench: Bench) {
  const hub = await startCliHub(STACKFLEET);
  bench.after(hub.stop);
  const manifests = [...Array.from({ length: CUSTOMERS }, (_, at) => customer(`c${at}`, REGIONS)), pinnedSet("shop")];
  const input = manifests.map((manifest) => JSON.stringify(manifest)).join("\n---\n");
  await hub.json(["apply", "-f", "-"], { input });
  await eventually(async () => assert.match((await hub.stackfleet(["status"])).stdout, COUNTED));

  // Nothing else is passed on: NODE_EXTRA_CA_CERTS, for one, would slow the baseline. The home starts with no cache.
  const home = path.dirname(hub.configFile);
  const env = { PATH: pathWith([path.dirname(process.execPath)]), HOME: home, STACKFLEET_CONFIG: hub.configFile };
  const msOf = (command: string, output: RegExp) => {
    // The shell's own clock, so that the time it takes this process to start one counts for neither side.
    const timed = `start=$EPOCHREALTIME; ${command} || exit; echo $start $EPOCHREALTIME >&2`;
    const { status, stdout, stderr } = spawnSync("bash", ["-c", timed], { env, encoding: "utf8" });
    assert.equal(status, 0, stderr);
    assert.match(stdout, output);
    const [start, end] = stderr.split(" ").map(Number);
    return (end! - start!) * 1000;
  };
  const status = (prefix = "") => msOf(`${prefix} ${quote(STACKFLEET)} status`, COUNTED);

  const first = status();
  const pairs = Array.from({ length: bench.repeats * 10 }, () => [status(), msOf("node -e 0", /^$/)] as const);
  const uncached = median(Array.from({ length: 3 }, () => status("NODE_DISABLE_COMPILE_CACHE=1")));
  bench.report({
    name: "`stackfleet status` from a shell",
    unit: "ms",
    samples: pairs.map(([ours]) => ours),
    baseline: { name: "`node -e 0`", samples: pairs.map(([, bare]) => bare) },
    target: { within: 4 },
    notes: [
      `SIMULATED: the hub's ${CUSTOMERS * REGIONS.length} stacks have no cluster.`,
      `The first run, which writes the cache of bytecode, took ${rounded(first)} ms. With no cache it takes ${rounded(uncached)} ms.`,
    ],
  });
}
