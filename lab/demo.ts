import { existsSync } from "node:fs";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { styleText } from "node:util";
import { execa } from "execa";
import { FleetError } from "../lib/model/errors.ts";
import { readHubContext } from "../lib/platform/client-config.ts";
import { packageRoot } from "../lib/platform/installation.ts";
import { cliCommand } from "./cli-runner.ts";
import { down, up, type LabOptions } from "./lifecycle.ts";
import { hubHttpOf } from "./parts/fleet.ts";
import { quote } from "../lib/platform/quote.ts";
import type { LabRequest } from "./request.ts";
import { clientConfigOf, type Lab } from "./state.ts";

const CLUSTERS: LabRequest = {
  clusters: [
    ["us1", "us-east-1"],
    ["eu1", "eu-west-1"],
    ["ap1", "ap-southeast-1"],
  ],
  labels: [],
  kubeconfigs: [],
};
const OLD_IMAGE = "nginx:1.27";
const NEW_IMAGE = "nginx:1.28";
const WAIT = ["--wait", "--timeout", "15m"];

export interface DemoOptions {
  /** Absolute. By default a temporary folder, which is removed with the lab. */
  dir: string | undefined;
  keep: boolean;
  signal: AbortSignal;
  report: (line: string) => void;
}

export async function runDemo({ dir: chosenDir, keep, signal, report }: DemoOptions): Promise<void> {
  const dir = chosenDir ?? (await mkdtemp(path.join(tmpdir(), "stackfleet-demo-")));
  try {
    heading("Start a lab: Redis, a hub, and three Kubernetes control planes with an agent each. No container runs.");
    await runInLab({ dir, signal, report }, keep);
  } catch (error) {
    const logs = path.join(dir, "logs");
    if (!signal.aborted && existsSync(logs)) report(`The lab's logs are in ${logs}`);
    else if (chosenDir === undefined) await rm(dir, { recursive: true, force: true });
    throw error;
  }
  if (keep) {
    heading("The lab is still running. To use it, and later to stop it:");
    const stackfleet = quote(path.join(dir, "bin", "stackfleet"));
    console.log(`eval "$(${stackfleet} lab env --dir ${quote(dir)})"\nstackfleet lab down`);
  } else {
    if (chosenDir === undefined) await rm(dir, { recursive: true, force: true });
    heading("The lab is stopped. Run the demo with --keep to explore it yourself.");
  }
}

/** A lab is kept only after a demo that went well: one that failed or was interrupted leaves no process. */
async function runInLab(options: Required<LabOptions>, keep: boolean): Promise<void> {
  const lab = await up(CLUSTERS, options);
  let isKept = false;
  try {
    await showFleet(lab, options.signal);
    if (keep) await showDashboardLink(lab);
    isKept = keep;
  } finally {
    if (!isKept) await down({ dir: lab.dir, report: options.report });
  }
}

async function showFleet(lab: Lab, signal: AbortSignal): Promise<void> {
  // A copy, since the demo edits it.
  const example = path.join(lab.dir, "saas");
  const filter = (file: string): boolean => path.basename(file) !== "node_modules";
  await cp(path.join(packageRoot, "examples", "saas"), example, { recursive: true, filter });

  const show = async (...args: string[]): Promise<void> => {
    const line = ["stackfleet", ...args].map(quote).join(" ");
    console.log(styleText("cyan", `\n$ ${line}`));
    const command = cliCommand(lab, args);
    const { failed } = await execa(command.file, command.args, {
      cwd: example,
      env: command.env,
      extendEnv: false,
      stdio: ["ignore", "inherit", "inherit"],
      cancelSignal: signal,
      reject: false,
    });
    signal.throwIfAborted();
    if (failed) throw new FleetError("failed", `The demo stopped, because "${line}" failed.`);
  };
  await show("get", "clusters");

  heading(
    "Apply the fleet: three customers, a shop for each in each of its regions, and a baseline for every cluster.",
  );
  await show("apply", "-f", "fleet", ...WAIT);
  await show("get", "stacks");
  await show("outputs", "shop/acme/eu-west-1");

  heading(
    `Change the image in fleet/shop.yaml from ${OLD_IMAGE} to ${NEW_IMAGE}. It goes out one region after another.`,
  );
  const manifest = path.join(example, "fleet", "shop.yaml");
  await writeFile(manifest, (await readFile(manifest, "utf8")).replace(OLD_IMAGE, NEW_IMAGE));
  await show("apply", "-f", "fleet", ...WAIT);

  heading("See where the fleet stands.");
  await show("get", "stacks");
  await show("status");
}

async function showDashboardLink(lab: Lab): Promise<void> {
  const { token } = await readHubContext(clientConfigOf(lab));
  heading("Open the dashboard. This link signs you in, so keep it to yourself.");
  console.log(`${hubHttpOf(lab)}/#token=${encodeURIComponent(token)}`);
}

function heading(text: string): void {
  console.log(styleText("bold", `\n# ${text}`));
}
