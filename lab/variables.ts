import { LOOPBACK } from "../lib/platform/ports.ts";

/** Each part has it, and passes it on to what it starts. By its value, those are found even after the part has died. */
export const PART_VARIABLE = "STACKFLEET_LAB_PART";

/** They would point a lab's process at another hub, Redis, cluster or state, which may be a real one. */
const POINTS_ELSEWHERE = [
  /^STACKFLEET_(LAB_PART|CONFIG|CONTEXT|HTTP|TOKEN|JOIN_TOKEN|KEY_FILE|REDIS\w*|\w+_ADDRESS)$/,
  /^(KUBECONFIG|KUBERNETES_\w+|ETCD_\w+)$/,
  /^PULUMI_(BACKEND_URL|ACCESS_TOKEN)$/,
];

/** The part of the caller's environment that the lab's processes get. */
export function inheritedVariables(env = process.env): NodeJS.ProcessEnv {
  const kept = Object.entries(env).filter(([name]) => !POINTS_ELSEWHERE.some((pattern) => pattern.test(name)));
  // gRPC would send even loopback connections to a proxy.
  const unproxied = [env.no_proxy ?? env.NO_PROXY, LOOPBACK].filter(Boolean).join(",");
  return { ...Object.fromEntries(kept), no_proxy: unproxied, NO_PROXY: unproxied };
}

/** Keeps Pulumi off the internet. A user whose programs need more providers sets the second to `false`. */
export function pulumiVariables(env = process.env): Record<string, string> {
  return {
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: env.PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION ?? "true",
  };
}
