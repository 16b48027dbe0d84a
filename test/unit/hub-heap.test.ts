import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { it } from "node:test";
import { promisify } from "node:util";

const HEAP = new URL("../../hub/heap.ts", import.meta.url).href;

/** The MiB of a semi-space after many objects have outlived a collection, which is what makes V8 grow it. */
async function semiSpaceAfterLoad(prelude: string) {
  const program = `${prelude}
    import { setImmediate } from "node:timers/promises";
    import { getHeapSpaceStatistics } from "node:v8";
    const kept = [];
    let most = 0;
    for (let turn = 0; turn < 600; turn++) {
      kept[turn % 200] = Array.from({ length: 500 }, () => JSON.parse(JSON.stringify(["x".repeat(1000)])));
      await setImmediate();
      const young = getHeapSpaceStatistics().find((space) => space.space_name === "new_space");
      most = Math.max(most, young.space_used_size + young.space_available_size);
    }
    console.log(Math.round(most / 2 ** 20));`;
  const flags = ["--max-semi-space-size=64", "--input-type=module", "--eval", program];
  return Number((await promisify(execFile)(process.execPath, flags)).stdout);
}

it("a hub's young generation grows to its limit and stops, where V8 would go on", async () => {
  assert.ok((await semiSpaceAfterLoad("")) > 32);
  assert.equal(await semiSpaceAfterLoad(`import { keepHeapSmall } from "${HEAP}"; keepHeapSmall();`), 32);
});
