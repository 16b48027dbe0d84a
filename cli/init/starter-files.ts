// What `init` writes. Names go in as JSON, so that one such as `no` or `1234` stays text.
import { manifestsJsonSchema } from "../../lib/model/json-schema.ts";
import { catalog } from "../../lib/tools/catalog.ts";
import type { InitFlags } from "../init.ts";
import { formatJson } from "../output/data.ts";

/** In a hidden folder, which `apply` skips. */
const SCHEMA_FILE = ".stackfleet/schema.json";
const EDITOR_HINT = `# yaml-language-server: $schema=../${SCHEMA_FILE}`;

/** By path. */
export function starterFiles({ name, region = ["us-east-1"], language }: InitFlags): Record<string, string> {
  return {
    "fleet/customers.yaml": customers([...new Set(region)]),
    "fleet/set.yaml": set(name),
    ...(language === "yaml" ? yamlProgram(name) : typeScriptProgram(name)),
    [SCHEMA_FILE]: formatJson(manifestsJsonSchema(), 2),
  };
}

function customers(regions: string[]): string {
  return `${EDITOR_HINT}
apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: acme
spec:
  # Each needs a cluster. "stackfleet get clusters" lists those that have joined.
  regions: [${regions.map((region) => JSON.stringify(region)).join(", ")}]
  homeRegion: ${JSON.stringify(regions[0])}
  config:
    plan: gold
`;
}

function set(name: string): string {
  return `${EDITOR_HINT}
# One Pulumi stack for each customer in each of its regions.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: ${JSON.stringify(name)}
spec:
  template:
    sourceDir: ../program
    destroyOnFinalize: true
    config:
      host: \${customer}.\${region}.example.com
      plan: \${customer.config.plan:-free}
  naming:
    namespace: \${customer}
`;
}

function yamlProgram(name: string): Record<string, string> {
  const program = `name: ${JSON.stringify(name)}
runtime: yaml

config:
  host: { type: string }
  plan: { type: string }

resources:
  settings:
    type: kubernetes:core/v1:ConfigMap
    properties:
      data:
        host: \${host}
        plan: \${plan}

outputs:
  url: https://\${host}
`;
  return { "program/Pulumi.yaml": program };
}

function typeScriptProgram(name: string): Record<string, string> {
  const dependencies = {
    "@pulumi/kubernetes": `^${catalog["pulumi-kubernetes"].version}`,
    "@pulumi/pulumi": "^3.217.0",
  };
  const compilerOptions = { strict: true, target: "es2022", module: "nodenext", skipLibCheck: true };
  return {
    "program/Pulumi.yaml": `name: ${JSON.stringify(name)}\nruntime: nodejs\n`,
    "program/package.json": formatJson({ name, private: true, dependencies }, 2),
    "program/tsconfig.json": formatJson({ compilerOptions, files: ["index.ts"] }, 2),
    "program/index.ts": `import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const host = config.require("host");

new k8s.core.v1.ConfigMap("settings", { data: { host, plan: config.require("plan") } });

export const url = \`https://\${host}\`;
`,
  };
}
