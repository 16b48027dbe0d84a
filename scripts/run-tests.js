// `node --test [FLAG...] FILE...`, except that files start in the order given, where that command sorts them by name.
import { run } from "node:test";
import { spec } from "node:test/reporters";

const args = process.argv.slice(2);
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort());
// The reader is gone, as `head` is once it has seen enough.
process.stdout.on("error", () => interruption.abort());

process.exitCode = 1;
run({
  files: args.filter((arg) => !arg.startsWith("-")),
  // BullMQ can leave a reconnection's timer behind when its Redis stops, which would keep a finished file from ending.
  execArgv: ["--test-force-exit", ...args.filter((arg) => arg.startsWith("-"))],
  // A file waits for nearly half of its time, so it takes four to keep two cores busy.
  concurrency: 4,
  signal: interruption.signal,
})
  .on("test:summary", ({ file, success }) => {
    if (file === undefined && success && !interruption.signal.aborted) process.exitCode = 0;
  })
  .compose(spec)
  .pipe(process.stdout);
