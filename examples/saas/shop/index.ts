// An ordinary Pulumi program for one cluster. All it knows of the fleet is its config.
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const placement = new pulumi.Config("stackfleet");
const host = config.require("host");
const labels = { app: "shop" };

const namespace = new k8s.core.v1.Namespace("customer", { metadata: { name: placement.require("customer") } });
const metadata = { name: "shop", namespace: namespace.metadata.name, labels };

// Pulumi names this one, so that new settings make a new ConfigMap, and with it new pods.
const settings = new k8s.core.v1.ConfigMap("settings", {
  metadata: { namespace: metadata.namespace, labels },
  data: { SHOP_HOST: host, SHOP_PLAN: config.require("plan"), SHOP_REGION: placement.require("region") },
});

const deployment = new k8s.apps.v1.Deployment("shop", {
  metadata,
  spec: {
    replicas: config.requireNumber("replicas"),
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        containers: [
          {
            name: "shop",
            image: config.require("image"),
            ports: [{ name: "http", containerPort: 80 }],
            envFrom: [{ configMapRef: { name: settings.metadata.name } }],
          },
        ],
      },
    },
  },
});

const service = new k8s.core.v1.Service("shop", {
  metadata,
  spec: { selector: deployment.spec.selector.matchLabels, ports: [{ port: 80, targetPort: "http" }] },
});

export const url = `https://${host}`;
export const clusterIP = service.spec.clusterIP;
// The namespace's UID stands in for a generated password, to show that a secret stays masked inside an object.
export const admin = { user: "admin", password: pulumi.secret(namespace.metadata.uid) };
