// V8 sizes its heap by the machine's memory. A hub's is kept close to what is in use.
import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** By default garbage may grow to three times what is in use before it is collected. */
const OLD_GROWTH_PERCENT = 30;
/** Each half of the young generation, which would double up to 64 MiB. In less, too much of a batch's garbage grows old. */
const SEMI_SPACE_BYTES = 32 * 2 ** 20;

export function keepHeapSmall(): void {
  setFlagsFromString(`--heap-growing-percent=${OLD_GROWTH_PERCENT}`);
  // --max-semi-space-size counts only on Node's command line, which is not ours to write. The growth factor is read
  // at every growth. It must come back, since V8 shrinks the young generation of a process that idles.
  let factor: number | undefined;
  new PerformanceObserver(() => {
    const wanted = semiSpaceBytes() > SEMI_SPACE_BYTES * 0.75 ? 1 : 2;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${(factor = wanted)}`);
  }).observe({ entryTypes: ["gc"] });
}

function semiSpaceBytes(): number {
  const young = getHeapSpaceStatistics().find(({ space_name: name }) => name === "new_space");
  return young ? young.space_used_size + young.space_available_size : 0;
}
