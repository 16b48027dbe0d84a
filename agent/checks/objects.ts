// The Kubernetes objects that Pulumi's resources stand for.
import { isManaged, knownText, type StateResource } from "../run/resources.ts";
import { onlyRestores, targetOf } from "./object-changes.ts";

export interface KubeObject {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  /** In a preview, that of the live object if there is one, and otherwise made up by the API server's dry run. */
  uid?: string;
}

export const HELM_RELEASE_TYPE = "kubernetes:helm.sh/v3:Release";
/** Kubernetes' own groups have no dot, or end so. */
const BUILT_IN_API = /^([^./]+|[^/]+\.k8s\.io)(\/|$)/;
const CLUSTER_WIDE_BUILT_IN =
  /^(ClusterRole(Binding)?|Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver|FlowSchema|PriorityLevelConfiguration|.+Class|.+WebhookConfiguration|.+AdmissionPolicy(Binding)?)$/;
/** Only the API server knows it of a custom kind. A plain `Cluster` is a database or the like, and has a namespace. */
const CLUSTER_WIDE_BY_CUSTOM = /^Cluster[A-Z]|.Class$/;

/**
 * What its delete would remove. A Helm release stands for itself and for its objects. A patch stands for none, nor does an
 * ObjectApply that took its object over, or a name that is not known yet.
 */
export function objectsOf(resource: StateResource): KubeObject[] {
  const { type, inputs, outputs } = resource;
  const target = targetOf(resource);
  if (target) return onlyRestores(resource) ? [] : [target];
  if (!isManaged(resource) || !type.startsWith("kubernetes:")) return [];
  if (type === HELM_RELEASE_TYPE) return objectsOfRelease(resource);
  const [, typeVersion = "", typeKind = ""] = type.split(":");
  const kind = knownText(inputs?.kind) ?? knownText(outputs?.kind) ?? typeKind;
  if (typeKind === `${kind}Patch`) return [];
  const field = (name: "name" | "namespace"): string | undefined =>
    knownText(inputs?.metadata?.[name]) ?? knownText(outputs?.metadata?.[name]);
  // An id is `namespace/name`, and is in clear even if the name was made from a secret.
  const [idName, idNamespace] = (knownText(resource.id) ?? "").split("/").reverse();
  const name = field("name") ?? idName;
  if (!name) return [];
  const apiVersion = typeVersion.replace(/^core\//, "");
  // A dry run that meets an immutable field is repeated under a made-up name.
  const uid = (knownText(outputs?.metadata?.name) ?? name) === name ? knownText(outputs?.metadata?.uid) : undefined;
  // Charts often give a namespace to an object that has none, and the API server drops it.
  const isServedWithout = uid !== undefined && outputs?.metadata?.name === name && !outputs.metadata.namespace;
  if (isServedWithout || isClusterWide(apiVersion, kind)) return [{ apiVersion, kind, name, uid }];
  const namespace = field("namespace") ?? idNamespace;
  if (namespace === undefined && !idName && inputs?.metadata?.namespace !== undefined) return [];
  return [{ apiVersion, kind, namespace, name, uid }];
}

/** Equal for one object of one cluster, in whichever version of its API. */
export function objectKey({ apiVersion, kind, namespace = "", name }: KubeObject): string {
  return [apiVersion.includes("/") ? apiVersion.split("/")[0] : "", kind, namespace, name].join("/");
}

export function describeObject({ kind, namespace, name }: KubeObject): string {
  return `${kind} ${namespace === undefined ? "" : `${namespace}/`}${name}`;
}

function isClusterWide(apiVersion: string, kind: string): boolean {
  return BUILT_IN_API.test(apiVersion) && CLUSTER_WIDE_BUILT_IN.test(kind);
}

function objectsOfRelease({ inputs, outputs }: StateResource): KubeObject[] {
  const name = knownText(outputs?.name) ?? knownText(inputs?.name);
  const namespace = knownText(outputs?.namespace) ?? knownText(inputs?.namespace);
  // By `Kind/v1` or `Kind.group/group/version`. An object has a namespace there only if its template gave it one.
  const names = Object.entries(outputs?.resourceNames ?? inputs?.resourceNames ?? {}) as [string, unknown][];
  const parts = names.flatMap(([kindAndVersion, ids]) => {
    const [, kind = "", apiVersion = ""] = /^([^./]+)[^/]*\/(.*)$/.exec(kindAndVersion) ?? [];
    return (Array.isArray(ids) ? ids : []).flatMap((id) => {
      const [objectName, given] = (knownText(id) ?? "").split("/").reverse();
      const hasNone = isClusterWide(apiVersion, kind) || (given === undefined && CLUSTER_WIDE_BY_CUSTOM.test(kind));
      return objectName
        ? { apiVersion, kind, namespace: hasNone ? undefined : (given ?? namespace), name: objectName }
        : [];
    });
  });
  return name === undefined ? parts : [{ apiVersion: "helm.sh/v3", kind: "Release", namespace, name }, ...parts];
}
