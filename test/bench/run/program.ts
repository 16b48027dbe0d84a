// The program that both sides deploy: 11 Kubernetes objects, with the packages of examples/saas/shop.
import { readFileSync } from "node:fs";
import path from "node:path";
import { packageRoot } from "../../../lib/platform/installation.ts";
import type { Files } from "../../support/git.ts";

const EXAMPLE = path.join(packageRoot, "examples/saas/shop");

/** Both `release` and the config's `image` go into the Deployment's pods, so a change of either rolls them. */
export function programFiles(release: string): Files {
  const copied = ["Pulumi.yaml", "package.json", "package-lock.json", "tsconfig.json"];
  return {
    ...Object.fromEntries(copied.map((name) => [name, readFileSync(path.join(EXAMPLE, name), "utf8")])),
    "index.ts": `import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const labels = { app: "shop" };
const namespace = new k8s.core.v1.Namespace("shop", { metadata: { name: config.require("namespace") } });
const named = (name: string) => ({ metadata: { name, namespace: namespace.metadata.name, labels } });

const account = new k8s.core.v1.ServiceAccount("shop", named("shop"));
const role = new k8s.rbac.v1.Role("shop", {
  ...named("shop"),
  rules: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list"] }],
});
new k8s.rbac.v1.RoleBinding("shop", {
  ...named("shop"),
  roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: role.metadata.name },
  subjects: [{ kind: "ServiceAccount", name: account.metadata.name, namespace: namespace.metadata.name }],
});
const settings = ["settings", "features", "texts"].map(
  (name) => new k8s.core.v1.ConfigMap(name, { ...named(name), data: { [name]: "standard" } }),
);
const secret = new k8s.core.v1.Secret("shop", { ...named("shop"), stringData: { password: "not-a-real-one" } });
new k8s.networking.v1.NetworkPolicy("shop", {
  ...named("shop"),
  spec: { podSelector: { matchLabels: labels }, ingress: [{ ports: [{ port: 80 }] }] },
});
// The provider waits ten seconds for the endpoints of any other type.
new k8s.core.v1.Service("database", {
  ...named("database"),
  spec: { type: "ExternalName", externalName: "db.example.com" },
});
const deployment = new k8s.apps.v1.Deployment("shop", {
  ...named("shop"),
  spec: {
    replicas: 1,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        serviceAccountName: account.metadata.name,
        containers: [
          {
            name: "shop",
            image: config.require("image"),
            env: [{ name: "RELEASE", value: ${JSON.stringify(release)} }],
            envFrom: [
              ...settings.map(({ metadata }) => ({ configMapRef: { name: metadata.name } })),
              { secretRef: { name: secret.metadata.name } },
            ],
          },
        ],
      },
    },
  },
});

export const generation = deployment.metadata.generation;
`,
  };
}
