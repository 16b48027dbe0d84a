// The ways in which a spec can point at a value that it does not hold.
import * as z from "zod";
import { dnsLabel, fields } from "./schema.ts";

export const objectName = z
  .string()
  .regex(/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/, "expected the name of a Kubernetes object.");

/** A name that the operating system takes for a variable. */
export const variableName = z.string().regex(/^[^=\0]+$/, 'expected the name of a variable, with no "=".');

const SIBLINGS = {
  Literal: "literal",
  Secret: "secret",
  Env: "env",
  FS: "filesystem",
  FleetSecret: "fleetSecret",
} as const;

/** The hub turns a `FleetSecret` into a `Literal` before an agent sees it. */
export const resourceRef = fields({
  type: z
    .enum(["Literal", "Secret", "Env", "FS", "FleetSecret"])
    .describe("Which one of the other fields is required, and read."),
  literal: fields({ value: z.string().describe("The value. Logs hide it, as they do a secret.") })
    .optional()
    .describe("For `Literal`: a value in the manifest itself."),
  secret: fields({
    name: objectName.describe("The Secret's name."),
    key: z.string().min(1).describe("The key that holds the value."),
    namespace: z.string().optional().describe("If given, it must be the stack's own."),
  })
    .optional()
    .describe("For `Secret`: a key of a Secret in the stack's namespace."),
  env: fields({ name: variableName.describe("The variable's name.") })
    .optional()
    .describe("For `Env`: a variable of the agent's, which its `--allow-env` must name."),
  filesystem: fields({ path: z.string().min(1).describe("The file's path.") })
    .optional()
    .describe("For `FS`: a file of the agent's, which must be under an `--allow-path`."),
  fleetSecret: fields({ name: dnsLabel.describe("The name that `stackfleet secret set` was given.") })
    .optional()
    .describe("For `FleetSecret`: a secret that the hub holds. Not for a Stack object in a cluster."),
})
  .superRefine((ref, context) => {
    const sibling = SIBLINGS[ref.type];
    if (!ref[sibling])
      context.addIssue({ code: "custom", path: [sibling], message: `required with "type: ${ref.type}".` });
  })
  .meta({ title: "Reference" });
export type ResourceRef = z.infer<typeof resourceRef>;

export const configMapRef = fields({
  name: objectName.describe("The name of a ConfigMap in the stack's namespace."),
  key: z.string().min(1).describe("The key that holds the value."),
  json: z.boolean().optional().describe("Parses the value as JSON."),
});

/** Tried in the order of the fields. */
export const gitAuth = fields({
  sshAuth: fields({
    sshPrivateKey: resourceRef.describe("The private key."),
    password: resourceRef.optional().describe("The key's passphrase."),
    knownHosts: resourceRef
      .optional()
      .describe("The host's keys, as in a `known_hosts` file. See docs/sources.md#ssh-host-keys."),
  }).describe("An SSH key. The user is the URL's, or `git`."),
  accessToken: resourceRef.describe("A token for HTTPS, sent as the password of the user `git`."),
  githubApp: fields({
    appID: resourceRef.describe("The app's id."),
    installationID: resourceRef.describe("The id of its installation."),
    privateKey: resourceRef.describe("The app's private key, as PEM."),
  }).describe("A GitHub App with read access to contents, for HTTPS."),
  basicAuth: fields({
    userName: resourceRef.describe("The user's name."),
    password: resourceRef.describe("The password."),
  }).describe("A user and a password, for HTTPS."),
})
  .partial()
  .refine((auth) => Object.keys(auth).length > 0, "give one of sshAuth, accessToken, githubApp and basicAuth.")
  .meta({ title: "Git credentials" });
export type GitAuth = z.infer<typeof gitAuth>;

const wholeObject = fields({
  name: objectName.describe("The object's name, in the stack's namespace."),
  optional: z.boolean().optional().describe("The run goes on if it is missing."),
});
const keySelector = fields({
  name: wholeObject.shape.name,
  key: z.string().min(1).describe("The key that holds the value."),
  optional: wholeObject.shape.optional,
});

/** As in a pod's `env`. */
export const envVar = fields({
  name: variableName.describe("The variable's name."),
  value: z.string().optional().describe("Its value. `$(NAME)` and `$$` are read as in a pod."),
  valueFrom: z
    .looseObject({
      secretKeyRef: keySelector.optional().describe("A key of a Secret."),
      configMapKeyRef: keySelector.optional().describe("A key of a ConfigMap."),
    })
    .optional()
    .describe("Where its value is. A pod's other sources have no effect."),
});

/** As in a pod's `envFrom`. */
export const envFromSource = fields({
  prefix: z.string().describe("Is put before each variable's name."),
  configMapRef: wholeObject.describe("A ConfigMap whose every key becomes a variable."),
  secretRef: wholeObject.describe("A Secret whose every key becomes a variable."),
}).partial();
