import { gunzipSync } from "node:zlib";
import { parseAllDocuments } from "yaml";
import { isJsonObject, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { LiveObjects } from "./cluster-objects.ts";

export interface ReleaseRef {
  name: string;
  namespace: string;
  revision: number;
}

/** Pulumi's state has only the names of a release's objects. Helm keeps the manifests in a Secret for each revision. */
export async function manifestsOfRelease(
  { name, namespace, revision }: ReleaseRef,
  cluster: Pick<LiveObjects, "read">,
  signal: AbortSignal,
): Promise<JsonObject[] | undefined> {
  const ref = { apiVersion: "v1", kind: "Secret", namespace, name: `sh.helm.release.v1.${name}.v${revision}` };
  const encoded = valueAt(await cluster.read(ref, signal), ["data", "release"]);
  if (typeof encoded !== "string") return undefined;
  try {
    const packed = Buffer.from(Buffer.from(encoded, "base64").toString(), "base64");
    const { manifest = "" } = JSON.parse(gunzipSync(packed).toString()) as { manifest?: string };
    // As Helm reads it: `yes` is true, and of a key that is given twice the later counts.
    return parseAllDocuments(manifest, { version: "1.1", uniqueKeys: false, logLevel: "silent" })
      .map((document) => JSON.parse(JSON.stringify(document.toJS() ?? null)) as Json)
      .filter(isJsonObject)
      .flatMap((object) => (object.kind === "List" && Array.isArray(object.items) ? object.items : [object]))
      .filter(isJsonObject);
  } catch {
    // A parser's message would quote the manifests, and so their secrets.
    return undefined;
  }
}
