// How the fleet page loads and scrolls, for a small fleet and a large one. SIMULATED: the load, whose stacks have no cluster.
import path from "node:path";
import type { Browser } from "playwright-core";
import { readHubContext } from "../../../lib/platform/client-config.ts";
import { reservePort } from "../../../lib/platform/ports.ts";
import { openPage, startBrowser } from "../../support/browser.ts";
import { TestFleet } from "../../support/hub-fleet.ts";
import { customer, pinnedSet } from "../../support/manifests.ts";
import { eventually } from "../../support/poll.ts";
import { startRedis } from "../../support/services.ts";
import type { Bench } from "../harness/bench.ts";
import { quantile } from "../harness/figure.ts";

const REGIONS = ["ap", "eu", "us"];
/** Scrolls three rows in each of 600 frames, turning at the ends, and gives the frames' lengths. */
const SCROLL = `(async () => {
  const grid = document.querySelector(".grid");
  const lengths = [];
  for (let last = await new Promise(requestAnimationFrame), step = 108; lengths.length < 600; ) {
    const before = grid.scrollTop;
    grid.scrollTop += step;
    if (grid.scrollTop === before) step = -step;
    const now = await new Promise(requestAnimationFrame);
    lengths.push(now - last);
    last = now;
  }
  return lengths.sort((a, b) => a - b);
})()`;

export async function measure(bench: Bench) {
  const [redis, browser] = await Promise.all([startRedis(), startBrowser()]);
  bench.after(() => Promise.all([redis.stop(), browser.close()]));
  const size = bench.isSmall ? 300 : 10_000;
  const small = await visit(bench, redis.url, browser, 100);
  const large = await visit(bench, redis.url, browser, size);
  for (const [key, name, unit] of [
    ["loads", "The fleet page loads", "s"],
    ["frames", "A frame while it scrolls, p95", "ms"],
  ] as const)
    bench.report({
      name: `${name}, with ${size} customers`,
      unit,
      samples: large[key],
      baseline: { name: "100 customers", samples: small[key] },
    });
}

async function visit(bench: Bench, redis: string, browser: Browser, size: number) {
  const httpPort = await reservePort();
  const fleet = await TestFleet.start(bench, redis, {}, { httpPort });
  for (let from = 0; from < size; from += 2000)
    await fleet.apply(
      ...Array.from({ length: Math.min(2000, size) }, (_, index) => customer(`c${from + index}`, REGIONS)),
    );
  await fleet.apply(pinnedSet("shop"));
  const { token } = await readHubContext(path.join(fleet.dir, "config.yaml"));
  const [loads, frames]: [number[], number[]] = [[], []];
  const signUps: Promise<unknown>[] = [];
  for (let repeat = 0; repeat < bench.repeats; repeat++) {
    await Promise.all(signUps);
    const customers = size + signUps.length;
    const stacks = customers * REGIONS.length;
    const planned = async () => {
      const { causes } = await fleet.api.getStatus({});
      if (causes.reduce((sum, cause) => sum + cause.stacks, 0) < stacks) throw new Error("It is still being planned.");
    };
    await eventually(planned, { timeoutMs: 600_000, intervalMs: 1000 });

    const page = await openPage(bench, browser, `http://127.0.0.1:${httpPort}/#token=${token}`);
    await page.getByText(`${stacks} stacks of ${customers} customers`).waitFor();
    loads.push((await page.evaluate<number>("performance.now()")) / 1000);
    // Each sign-up makes the page lay all its rows out again.
    const timer = setInterval(() => signUps.push(fleet.apply(customer(`new${signUps.length}`, REGIONS))), 500);
    frames.push(quantile(await page.evaluate<number[]>(SCROLL).finally(() => clearInterval(timer)), 0.95));
    await page.close();
  }
  await Promise.all(signUps);
  return { loads, frames };
}
