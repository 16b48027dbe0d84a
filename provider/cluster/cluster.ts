import { KubeClient, KubeError } from "../../lib/kube/client.ts";
import { findKind, objectPath } from "../../lib/kube/discovery.ts";
import type { Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { Shape, type Schema } from "../fields/shape.ts";
import { Target } from "./target.ts";

/** A new definition's schema is published a moment after its kind is served. */
const SCHEMA_TRIES = 20;
const SCHEMA_PAUSE_MS = 250;

interface PatchOperation {
  "x-kubernetes-group-version-kind"?: { kind: string };
  requestBody?: { content?: Record<string, unknown> };
}

interface OpenApi {
  paths?: Record<string, { patch?: PatchOperation }>;
  components?: { schemas?: Record<string, Schema> };
}

export interface KindSchema {
  shape: Shape;
  /** Whether the kind has strategic merge, which custom resources lack. Undefined if it publishes no schema. */
  isStrategic?: boolean;
}

export class Cluster {
  readonly kube: KubeClient;
  readonly #documents = new Map<string, Promise<OpenApi | undefined>>();
  #uid: string | undefined;

  constructor(kubeconfig: Kubeconfig) {
    this.kube = new KubeClient(kubeconfig);
  }

  /** That of its kube-system namespace, if the provider may read it. */
  async uid(): Promise<string | undefined> {
    try {
      const path = "/api/v1/namespaces/kube-system";
      return (this.#uid ??= (await this.kube.getIfPresent<{ metadata: { uid: string } }>(path))?.metadata.uid);
    } catch (error) {
      if (error instanceof KubeError && error.status === 403) return undefined;
      throw error;
    }
  }

  /** Undefined if the cluster does not serve the kind. The object need not exist. */
  async find(given: ObjectRef): Promise<Target | undefined> {
    const served = await findKind(this.kube, given);
    if (!served) return undefined;
    const ref = { ...given, namespace: served.isNamespaced ? (given.namespace ?? this.kube.namespace) : undefined };
    return new Target(this.kube, ref, objectPath(ref, served));
  }

  /** An API that publishes no schema has lists that are replaced whole. */
  async schemaOf({ apiVersion, kind }: ObjectRef): Promise<KindSchema> {
    const path = `/openapi/v3/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
    for (let tries = 1; tries <= SCHEMA_TRIES; tries++) {
      const document = this.#documents.get(path) ?? this.kube.getIfPresent<OpenApi>(path);
      this.#documents.set(path, document);
      // A definition may be upgraded in the same run, so only Kubernetes' own schemas are kept.
      let isBuiltIn = false;
      try {
        const { paths = {}, components } = (await document) ?? {};
        const named = components?.schemas ?? {};
        const [name, schema] = Object.entries(named).find(([, one]) => describes(one, apiVersion, kind)) ?? [];
        isBuiltIn = /^io\.k8s\.(api|apiextensions-apiserver|kube-aggregator)\./.test(name ?? "");
        const isStrategic = Object.values(paths).some(({ patch }) => mergesStrategically(patch, kind));
        if (schema) return { shape: new Shape(schema, named), isStrategic };
      } finally {
        if (!isBuiltIn) this.#documents.delete(path);
      }
      await pause(SCHEMA_PAUSE_MS);
    }
    return { shape: new Shape() };
  }
}

function mergesStrategically(patch: PatchOperation | undefined, kind: string): boolean {
  const types = Object.keys(patch?.requestBody?.content ?? {});
  return (
    patch?.["x-kubernetes-group-version-kind"]?.kind === kind &&
    types.includes("application/strategic-merge-patch+json")
  );
}

function describes(schema: Schema, apiVersion: string, kind: string): boolean {
  return (schema["x-kubernetes-group-version-kind"] ?? []).some(
    (one) => one.kind === kind && (one.group ? `${one.group}/${one.version}` : one.version) === apiVersion,
  );
}
