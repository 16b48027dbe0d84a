// How the fleet page loads and scrolls, for a small fleet and a large one. SIMULATED: the load, whose stacks have no cluster.
import path from "node:path";
import { after, it } from "node:test";
import { readHubContext } from "../../lib/platform/client-config.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { openPage, startBrowser } from "../support/browser.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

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

const [redis, browser] = await Promise.all([startRedis(), startBrowser()]);
after(() => Promise.all([redis.stop(), browser.close()]));

for (const size of [100, 10_000]) {
  it(`${size} customers`, async (test) => {
    const httpPort = await reservePort();
    const fleet = await TestFleet.start(test, redis.url, {}, { httpPort });
    for (let from = 0; from < size; from += 2000)
      await fleet.apply(
        ...Array.from({ length: Math.min(2000, size) }, (_, index) => customer(`c${from + index}`, REGIONS)),
      );
    await fleet.apply(pinnedSet("shop"));
    const stacks = size * REGIONS.length;
    const planned = async () => {
      const { causes } = await fleet.api.getStatus({});
      if (causes.reduce((sum, cause) => sum + cause.stacks, 0) < stacks) throw new Error("It is still being planned.");
    };
    await eventually(planned, { timeoutMs: 600_000, intervalMs: 1000 });

    const { token } = await readHubContext(path.join(fleet.dir, "config.yaml"));
    const page = await openPage(test, browser, `http://127.0.0.1:${httpPort}/#token=${token}`);
    await page.getByText(`${stacks} stacks of ${size} customers`).waitFor();
    const loadMs = await page.evaluate<number>("performance.now()");
    // Each sign-up makes the page lay all its rows out again.
    let signUps = 0;
    const timer = setInterval(() => void fleet.apply(customer(`new${signUps++}`, REGIONS)), 500);
    const frames = await page.evaluate<number[]>(SCROLL).finally(() => clearInterval(timer));
    const [median, p95, longest] = [300, 570, 599].map((index) => frames[index]!.toFixed(0));
    test.diagnostic(
      `loaded in ${(loadMs / 1000).toFixed(1)} s; frames: median ${median}, p95 ${p95}, longest ${longest} ms`,
    );
  });
}
