// A lab of one cluster, whose agent is started here, as a pod's is: with its defaults, and few variables.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import { execa } from "execa";
import { RUN_TOOLS } from "../../../lab/parts/fleet.ts";
import { pulumiVariables } from "../../../lab/variables.ts";
import { packageRoot } from "../../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../../lib/tools/tools.ts";
import { TestRepository } from "../../support/git.ts";
import { labIn } from "../../support/lab.ts";
import { customer, stackSet } from "../../support/manifests.ts";
import { eventually } from "../../support/poll.ts";
import { programFiles } from "../run/program.ts";
import { multiply, tenant } from "./multiply.ts";

const STACKFLEET = path.join(packageRoot, "bin/stackfleet.js");
const [CLUSTER, REGION] = ["one", "eu"];

export interface Stack {
  id: string;
  phase: string;
  health: string | null;
  drifted: boolean;
  drift: unknown;
}

export class IdleFleet {
  readonly lab: ReturnType<typeof labIn>;
  readonly kubeconfig: string;
  readonly #dir: string;
  readonly #dataDir: string;
  #stopAgent?: () => Promise<unknown>;

  constructor(dir: string) {
    this.#dir = dir;
    this.lab = labIn(path.join(dir, "lab"), STACKFLEET);
    this.kubeconfig = this.lab.kubeconfig(CLUSTER);
    this.#dataDir = path.join(this.lab.dir, "clusters", CLUSTER, "agent");
  }

  /** Deploys one stack and copies it. The agent is left stopped. */
  async populate(count: number) {
    await this.lab.succeed(["lab", "up", "--dir", this.lab.dir, `--cluster=${CLUSTER}=${REGION}`]);
    const { url, commit } = new TestRepository(path.join(this.#dir, "program")).commit(programFiles("1"));
    const template = { projectRepo: url, commit, config: { image: "shop:1", namespace: "${customer}" } };
    await this.apply([customer(tenant(0), [REGION]), stackSet("shop", template, { per: "customer-region" })], "--wait");
    const records = path.join(this.#dataDir, "records");
    await eventually(() => assert.ok(existsSync(path.join(records, readdirSync(records)[0]!, "baseline.json"))));
    await this.lab.kill(`agent/${CLUSTER}`);
    await this.apply(Array.from({ length: count - 1 }, (_, index) => customer(tenant(index + 1), [REGION])));
    return multiply(this.#dataDir, this.kubeconfig, count);
  }

  async apply(manifests: object[], ...flags: string[]) {
    const input = manifests.map((manifest) => JSON.stringify(manifest)).join("\n---\n");
    const { exitCode, stdout, stderr } = await this.lab.stackfleet(["apply", "--yes", "-f", "-", ...flags], { input });
    assert.equal(exitCode, 0, stdout + stderr);
  }

  /** The stack that was really deployed is really run again. */
  async runOne() {
    await this.lab.succeed(["reconcile", `shop/${tenant(0)}/${REGION}`, "--wait"]);
  }

  async startAgent(httpPort: number, nodeFlags: string[] = []) {
    const { folders } = await ensureTools(RUN_TOOLS);
    const PATH = pathWith([path.dirname(process.execPath), ...folders]);
    const flags = [`--data-dir=${this.#dataDir}`, `--kubeconfig=${this.kubeconfig}`, `--http-port=${httpPort}`];
    const child = execa(process.execPath, [...nodeFlags, STACKFLEET, "agent", "--allow-file-urls", ...flags], {
      env: { PATH, HOME: this.#dir, ...pulumiVariables() },
      extendEnv: false,
      stdio: ["ignore", "ignore", { file: path.join(this.#dir, "agent.log") }],
      reject: false,
      forceKillAfterDelay: 30_000,
    });
    this.#stopAgent = () => (child.kill(), child);
    return { pid: child.pid! };
  }

  stacks() {
    return this.lab.json<Stack[]>(["get", "stacks"]);
  }

  async stop() {
    await this.#stopAgent?.();
    await this.lab.stackfleet(["lab", "down", "--dir", this.lab.dir]);
  }
}
