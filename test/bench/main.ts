// npm run bench [-- [NAME...] [--repeats N] [--small] [--profile DIR]]. docs/performance.md has the method.
import { mkdirSync, readdirSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { messageOf } from "../../lib/model/errors.ts";
import type { Benchmark } from "./harness/bench.ts";
import { describeFigure, isMet, type Figure } from "./harness/figure.ts";

const CASES = path.join(import.meta.dirname, "cases");
const known = readdirSync(CASES).map((file) => path.basename(file, ".ts"));

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { repeats: { type: "string" }, small: { type: "boolean", default: false }, profile: { type: "string" } },
  });
  const unknown = positionals.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no benchmark "${unknown}". They are ${known.join(", ")}.`);
  const repeats = Number(values.repeats ?? (values.small ? 1 : 3));
  if (!Number.isInteger(repeats) || repeats < 1) throw new Error("--repeats takes a whole number, 1 or more.");
  if (process.platform !== "linux") throw new Error("The benchmarks read /proc, so run them on Linux.");
  // npm runs scripts in the package's folder.
  const profileDir = values.profile && path.resolve(process.env.INIT_CWD ?? "", values.profile);
  if (profileDir) mkdirSync(profileDir, { recursive: true });
  return { names: positionals.length > 0 ? positionals : known, repeats, isSmall: values.small, profileDir };
}

let settings;
try {
  settings = readArguments();
} catch (error) {
  console.error(messageOf(error));
  process.exit(2);
}
const { names, ...shared } = settings;

const memoryGb = Math.round(os.totalmem() / 2 ** 30);
console.log(`${os.availableParallelism()} cores of ${os.cpus()[0]?.model}, ${memoryGb} GiB, Node ${process.version}`);
console.log("Each figure is a median, with its lowest and highest sample.");

const figures: Figure[] = [];
const broken: string[] = [];
for (const name of names) {
  console.log(`\n== ${name}`);
  try {
    await using cleanUps = new AsyncDisposableStack();
    const { measure } = (await import(path.join(CASES, `${name}.ts`))) as { measure: Benchmark };
    await measure({
      ...shared,
      report(measured) {
        const figure = shared.isSmall ? { ...measured, target: undefined } : measured;
        figures.push(figure);
        console.log(`\n${describeFigure(figure)}`);
      },
      say: (text) => console.error(`${name}: ${text}`),
      after: (cleanUp) =>
        cleanUps.defer(async () => {
          await cleanUp();
        }),
    });
  } catch (error) {
    broken.push(name);
    console.error(error);
  }
}

const missed = figures.filter((figure) => isMet(figure) === false);
console.log(`\n${figures.filter(isMet).length} targets met, ${missed.length} missed.`);
for (const { name } of missed) console.log(`MISSED: ${name}`);
for (const name of broken) console.log(`BROKEN: ${name}`);
// A missed target is a result. Only a benchmark that could not finish is a failure.
process.exit(broken.length > 0 ? 1 : 0);
