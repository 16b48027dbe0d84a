import { LOOPBACK } from "../lib/platform/ports.ts";

/** They would point a lab's process at another hub, Redis, cluster or state, which may be a real one. */
const POINTS_ELSEWHERE =
  /^(STACKFLEET_(CONFIG|CONTEXT|HTTP|TOKEN|HUB|REDIS|JOIN_TOKEN|KEY_FILE|ADVERTISE\w*)|KUBECONFIG|KUBERNETES_\w+|ETCD_\w+|PULUMI_(BACKEND_URL|ACCESS_TOKEN))$/;

/** The part of the caller's environment that the lab's processes get. */
export function inheritedVariables(env = process.env): NodeJS.ProcessEnv {
  const kept = Object.fromEntries(Object.entries(env).filter(([name]) => !POINTS_ELSEWHERE.test(name)));
  // gRPC would send even loopback connections to a proxy.
  const unproxied = [env.no_proxy ?? env.NO_PROXY, LOOPBACK].filter(Boolean).join(",");
  return { ...kept, no_proxy: unproxied, NO_PROXY: unproxied };
}
