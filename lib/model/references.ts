// The ways in which a spec can point at a value that it does not hold.
import { z } from "zod";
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

/** `type` says which of the other fields counts. The hub turns a `FleetSecret` into a `Literal` before an agent sees it. */
export const resourceRef = fields({
  type: z.enum(["Literal", "Secret", "Env", "FS", "FleetSecret"]),
  literal: fields({ value: z.string() }).optional(),
  secret: fields({ name: objectName, key: z.string().min(1), namespace: z.string().optional() }).optional(),
  env: fields({ name: variableName }).optional(),
  filesystem: fields({ path: z.string().min(1) }).optional(),
  fleetSecret: fields({ name: dnsLabel }).optional(),
}).superRefine((ref, context) => {
  const sibling = SIBLINGS[ref.type];
  if (!ref[sibling])
    context.addIssue({ code: "custom", path: [sibling], message: `required with "type: ${ref.type}".` });
});
export type ResourceRef = z.infer<typeof resourceRef>;

export const configMapRef = fields({ name: objectName, key: z.string().min(1), json: z.boolean().optional() });

/** Tried in the order of the fields. */
export const gitAuth = fields({
  sshAuth: fields({ sshPrivateKey: resourceRef, password: resourceRef.optional(), knownHosts: resourceRef.optional() }),
  accessToken: resourceRef,
  githubApp: fields({ appID: resourceRef, installationID: resourceRef, privateKey: resourceRef }),
  basicAuth: fields({ userName: resourceRef, password: resourceRef }),
})
  .partial()
  .refine((auth) => Object.keys(auth).length > 0, "give one of sshAuth, accessToken, githubApp and basicAuth.");
export type GitAuth = z.infer<typeof gitAuth>;

const keySelector = fields({ name: objectName, key: z.string().min(1), optional: z.boolean().optional() });
const wholeObject = fields({ name: objectName, optional: z.boolean().optional() });

/** As in a pod's `env`. */
export const envVar = fields({
  name: variableName,
  value: z.string().optional(),
  valueFrom: z
    .looseObject({ secretKeyRef: keySelector.optional(), configMapKeyRef: keySelector.optional() })
    .optional(),
});

/** As in a pod's `envFrom`. */
export const envFromSource = fields({
  prefix: z.string(),
  configMapRef: wholeObject,
  secretRef: wholeObject,
}).partial();
