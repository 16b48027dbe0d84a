// The Kubernetes objects that Pulumi's resources stand for.
import { isManaged, knownText, type StateResource } from "../run/resources.ts";

export interface KubeObject {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  /** In a preview, that of the live object if there is one, and otherwise made up by the API server's dry run. */
  uid?: string;
}

export const HELM_RELEASE_TYPE = "kubernetes:helm.sh/v3:Release";
/** Only the API server knows this of every kind. A custom kind that is missed gets a namespace that it does not have. */
const CLUSTER_WIDE =
  /^(Cluster.*|Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver|.*Class|.*WebhookConfiguration|.*AdmissionPolicy(Binding)?)$/;

/** A Helm release stands for itself and for its objects. A patch stands for none, nor does a name that is not known yet. */
export function objectsOf(resource: StateResource): KubeObject[] {
  const { type, inputs, outputs } = resource;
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
  const namespace = field("namespace") ?? idNamespace;
  if (!name || (namespace === undefined && !idName && inputs?.metadata?.namespace !== undefined)) return [];
  const apiVersion = typeVersion.replace(/^core\//, "");
  // A dry run that meets an immutable field is repeated under a made-up name.
  const uid = (knownText(outputs?.metadata?.name) ?? name) === name ? knownText(outputs?.metadata?.uid) : undefined;
  return [{ apiVersion, kind, namespace, name, uid }];
}

/** Equal for one object of one cluster, in whichever version of its API. */
export function objectKey({ apiVersion, kind, namespace = "", name }: KubeObject): string {
  return [apiVersion.includes("/") ? apiVersion.split("/")[0] : "", kind, namespace, name].join("/");
}

export function describeObject({ kind, namespace, name }: KubeObject): string {
  return `${kind} ${namespace === undefined ? "" : `${namespace}/`}${name}`;
}

function objectsOfRelease({ inputs, outputs }: StateResource): KubeObject[] {
  const name = knownText(outputs?.name) ?? knownText(inputs?.name);
  const namespace = knownText(outputs?.namespace) ?? knownText(inputs?.namespace);
  // By `Kind/v1` or `Kind.group/group/version`. An object has a namespace there only if its template gave it one.
  const names = Object.entries(outputs?.resourceNames ?? inputs?.resourceNames ?? {}) as [string, unknown][];
  const parts = names.flatMap(([kindAndVersion, ids]) => {
    const [, kind = "", apiVersion = ""] = /^([^./]+)[^/]*\/(.*)$/.exec(kindAndVersion) ?? [];
    return (Array.isArray(ids) ? ids : []).flatMap((id) => {
      const [objectName, objectNamespace = CLUSTER_WIDE.test(kind) ? undefined : namespace] = (knownText(id) ?? "")
        .split("/")
        .reverse();
      return objectName ? { apiVersion, kind, namespace: objectNamespace, name: objectName } : [];
    });
  });
  return name === undefined ? parts : [{ apiVersion: "helm.sh/v3", kind: "Release", namespace, name }, ...parts];
}
