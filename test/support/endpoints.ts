import assert from "node:assert/strict";
import { KubeConfig, Watch, type V1EndpointSlice, type V1EndpointSliceList } from "@kubernetes/client-node";
import { kubeGet } from "./lab.ts";
import { eventually } from "./poll.ts";

/** Every state that a Service's EndpointSlices go through, from a watch that begins at a listing's version. */
export class EndpointTrace {
  /** The names of the pods that were ready: at the listing, and after each change. */
  readonly states: string[][] = [];
  readonly #slices = new Map<string | undefined, V1EndpointSlice>();
  #watch: AbortController | undefined;
  #fault: unknown;
  #isStopped = false;

  static async start(kubeconfigFile: string, namespace: string, service: string): Promise<EndpointTrace> {
    const trace = new EndpointTrace();
    const path = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`;
    const labelSelector = `kubernetes.io/service-name=${service}`;
    const query = new URLSearchParams({ labelSelector }).toString();
    // The first slice comes a moment after the Service.
    const { items, metadata } = await eventually(async () => {
      const list = await kubeGet<V1EndpointSliceList>(kubeconfigFile, `${path}?${query}`);
      assert.notDeepEqual(readyPods(list.items), []);
      return list;
    });
    for (const slice of items) trace.#slices.set(slice.metadata?.name, slice);
    trace.states.push(readyPods(items));

    const kubeconfig = new KubeConfig();
    kubeconfig.loadFromFile(kubeconfigFile);
    let resourceVersion = metadata?.resourceVersion;
    const onEvent = (type: string, slice: V1EndpointSlice) => {
      if (type === "ERROR") return void (trace.#fault = slice);
      resourceVersion = slice.metadata?.resourceVersion;
      if (type === "BOOKMARK") return;
      if (type === "DELETED") trace.#slices.delete(slice.metadata?.name);
      else trace.#slices.set(slice.metadata?.name, slice);
      trace.states.push(readyPods([...trace.#slices.values()]));
    };
    // A watch that ends goes on from its last version. If the server cannot give every change since, it sends an error.
    const follow = async () => {
      if (trace.#isStopped || trace.#fault) return;
      const parameters = { labelSelector, resourceVersion, allowWatchBookmarks: true };
      trace.#watch = await new Watch(kubeconfig).watch(path, parameters, onEvent, (error: Error | null) => {
        // The client ends a watch that has been quiet for a while.
        if (error && error.name !== "TimeoutError") trace.#fault ??= error;
        void follow();
      });
    };
    await follow();
    return trace;
  }

  /** The states, each as `describe` puts it, without repeats. Throws if the watch has missed any. */
  story(describe: (pods: string[]) => string): string[] {
    assert.equal(this.#fault, undefined);
    return this.states.map(describe).filter((state, index, all) => state !== all[index - 1]);
  }

  stop() {
    this.#isStopped = true;
    this.#watch?.abort();
  }
}

function readyPods(slices: V1EndpointSlice[]): string[] {
  return slices
    .flatMap(({ endpoints }) => endpoints ?? [])
    .flatMap(({ conditions, targetRef }) => (conditions?.ready === true ? (targetRef?.name ?? "") : []))
    .sort();
}
