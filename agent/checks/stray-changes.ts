// Pulumi silently ignores a provider of another package, and `kubernetes:*` config does not reach ours. So a patch that
// was meant for the cluster of the program's Kubernetes resources would be made on the agent's own.
import { parseUrn, providerUrnOf, type StateResource } from "../run/resources.ts";
import { StackFailure } from "../schedule/runner.ts";
import { isObjectChange } from "./object-changes.ts";
import { changesOf, describeStep, listing, type Plan } from "./plan.ts";

const DEFAULT_PROVIDER = /^default(_\d\w*)?$/;

/** Only new ones are looked at, and only if no Kubernetes provider of the program leads where they would go. */
export function checkChangesGoAlong(plan: Plan, log: (text: string) => void): void {
  const declared = plan.steps.flatMap((step) => step.new ?? []);
  const places = declared
    .filter(({ type }) => type === "pulumi:providers:kubernetes")
    .map(({ urn, type }) => plan.placeAfter({ urn, type, provider: `${urn}::` }));
  const namesNoCluster = (resource: StateResource): boolean => {
    const provider = providerUrnOf(resource) ?? "";
    const { kubeconfig, context } = declared.find(({ urn }) => urn === provider)?.inputs ?? {};
    return DEFAULT_PROVIDER.test(parseUrn(provider).name) && !kubeconfig && !context;
  };
  const strays = changesOf(plan, "create").filter(
    ({ new: after }) =>
      after && isObjectChange(after) && namesNoCluster(after) && !places.includes(plan.placeAfter(after)),
  );
  if (places.length === 0 || strays.length === 0) return;
  const heading =
    "The program's Kubernetes providers name a cluster, but these would go to the default one. Nothing was changed:";
  const fix =
    "Give them a provider of the type pulumi:providers:stackfleet, with the same kubeconfig and context, " +
    "or with neither for the default cluster.";
  const message = `${listing(heading, strays.map(describeStep), log)}\n${fix}`;
  throw new StackFailure("permanent", "ProjectInvalid", message);
}
