// Leader election on a real API server. An outage is simulated, by a client that fails its requests.
import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
import { KubeClient, KubeError, type RequestOptions } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { Lease } from "../../lib/kube/lease.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { eventually } from "../support/poll.ts";
import { startCluster } from "../support/services.ts";

const cluster = await startCluster();
after(cluster.stop);
const kubeconfig = await loadKubeconfig(cluster.kubeconfig);
const admin = new KubeClient(kubeconfig);
const pathOf = (name: string) => `/apis/coordination.k8s.io/v1/namespaces/default/leases/${name}`;

class FailingClient extends KubeClient {
  failuresLeft = 0;
  answers = 0;

  override async request<Result>(method: string, path: string, options?: RequestOptions) {
    if (this.failuresLeft-- > 0) throw new KubeError(0, "no answer");
    return super.request<Result>(method, path, options).finally(() => this.answers++);
  }
}

function election(t: TestContext, name: string) {
  const changes: string[] = [];
  const superseded = new Set<string>();
  const shows = (change: string) => eventually(() => assert.ok(changes.includes(change), changes.join()));
  const join = (label: string, seconds: number, candidate = label) => {
    const kube = new FailingClient(kubeconfig);
    const stopping = new AbortController();
    const onChange = (standing: string) => changes.push(`${label} ${standing}`);
    const settings = { namespace: "default", name, candidate, seconds, windDownMs: 1000 };
    const onOtherHolder = () => Promise.resolve(void superseded.add(label));
    const log = createLogger("test", "silent");
    const running = new Lease({ ...settings, kube, onChange, onOtherHolder, log }).run(stopping.signal);
    const stop = () => (stopping.abort(), running);
    t.after(stop);
    const tries = async (count: number) => {
      const wanted = kube.answers + count;
      await eventually(() => assert.ok(kube.answers >= wanted));
    };
    return { kube, stop, tries };
  };
  return { changes, superseded, shows, join };
}

describe("a Lease", { concurrency: true }, () => {
  it("is released on a stop, and need not be waited out", async (t) => {
    const { changes, shows, join } = election(t, "released");
    const first = join("a", 3600);
    await shows("a leading");
    join("b", 4);
    await shows("b following");
    await first.stop();
    await shows("b leading");
    assert.deepEqual(changes, ["a leading", "b following", "b leading"]);
  });

  it("tells a candidate that another has held it, also if that one has released it", async (t) => {
    const { superseded, shows, join } = election(t, "handed-on");
    for (const label of ["a1", "a2", "b1", "a3", "a4"]) {
      const holder = join(label, 20, label[0]);
      await shows(`${label} leading`);
      await holder.stop();
    }
    assert.deepEqual([...superseded], ["b1", "a3"]);
  });

  it("is given up by a holder that is cut off, before another takes it", async (t) => {
    const { changes, shows, join } = election(t, "cut-off");
    const first = join("a", 6);
    await shows("a leading");
    join("b", 4);
    await shows("b following");
    first.kube.failuresLeft = Infinity;
    await shows("b leading");
    first.kube.failuresLeft = 0;
    await shows("a following");
    assert.deepEqual(changes, ["a leading", "b following", "a unsure", "b leading", "a following"]);
  });

  it("is kept through a short outage", async (t) => {
    const { changes, shows, join } = election(t, "outage");
    const holder = join("a", 30);
    await shows("a leading");
    holder.kube.failuresLeft = 3;
    await holder.tries(2);
    assert.deepEqual(changes, ["a leading"]);
  });

  it("is not judged by its holder's clock, and not free once it is deleted", async (t) => {
    const { changes, join } = election(t, "clock");
    const spec = { holderIdentity: "slow-clock", leaseDurationSeconds: 3600, renewTime: "2001-01-01T00:00:00.000000Z" };
    await admin.request("POST", pathOf(""), { body: { metadata: { name: "clock" }, spec } });
    const rival = join("b", 4);
    await rival.tries(3);
    await admin.request("DELETE", pathOf("clock"));
    await rival.tries(3);
    assert.deepEqual(changes, ["b following"]);
  });

  it("goes at once to a holder's successor, and stays there even if the holder lives", async (t) => {
    const { changes, shows, join } = election(t, "successor");
    const first = join("a", 20, "one-disk");
    await shows("a leading");
    join("b", 20, "one-disk");
    await shows("a following");
    await first.tries(2);
    assert.deepEqual(changes.toSorted(), ["a following", "a leading", "b leading"]);
  });
});
