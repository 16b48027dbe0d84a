import * as z from "zod";
import { splitCredentials } from "./backend-url.ts";
import { parseDurationMs } from "./duration.ts";
import { GIT_URL_RULE, gitTransportOf } from "./git-url.ts";
import { isJsonObject, type Json } from "./json.ts";
import { MAX_LOCATION_LENGTH } from "./limits.ts";
import { configMapRef, envFromSource, envVar, gitAuth, objectName, resourceRef, variableName } from "./references.ts";
import { duration, fields, jsonMap } from "./schema.ts";

/** Node fires a timer of 25 days or more at once. */
const MAX_TIMER_HOURS = 24 * 24;

/** As Azure DevOps and Bitbucket give their URLs out. Elsewhere, a user's name in an HTTPS URL is often a token. */
const NAMES_ONLY_AN_ACCOUNT = /^https:\/\/(([^/:@]+)@dev\.azure\.com\/\2|[^/:@]+@bitbucket\.org)\//;

/** The checks that follow this one are slow on text of any length. */
const location = z
  .string()
  .max(MAX_LOCATION_LENGTH, { abort: true, error: `expected at most ${MAX_LOCATION_LENGTH} characters.` });

const gitUrl = location
  .refine((url) => !/^(\w+:\/\/[^/]*:|https?:\/\/)[^/]*@/.test(url) || NAMES_ONLY_AN_ACCOUNT.test(url), {
    abort: true,
    error: "the URL holds credentials, which would be stored and shown. Give them in gitAuth instead.",
  })
  .refine((url) => gitTransportOf(url) !== undefined, `expected a Git URL: ${GIT_URL_RULE}.`);

const gitRef = location.refine(
  (ref) => /^[^\s~^:?*[\\\p{Cc}-][^\s~^:?*[\\\p{Cc}]*$/u.test(ref) && !ref.includes(".."),
  "expected the name of a branch or a tag, or a commit's full hash.",
);

const pathInSource = location.refine(
  (dir) => !dir.split(/[/\\]/).includes(".."),
  'the path may not leave the source by "..".',
);

export const fluxSourceRef = fields({
  apiVersion: z
    .string()
    .regex(/^[-a-z0-9.]+\/\w+$/, "expected a group and a version, such as source.toolkit.fluxcd.io/v1.")
    .describe("Its group and version, such as `source.toolkit.fluxcd.io/v1`."),
  kind: z
    .string()
    .regex(/^\w+$/, "expected a kind, such as GitRepository.")
    .describe("Its kind, such as `GitRepository`."),
  name: objectName.describe("Its name."),
});

/** How to get into a Git repository. */
const accessShape = {
  gitAuth: gitAuth.describe("Credentials for `projectRepo`. The first kind that is given counts."),
  gitAuthSecret: objectName.describe(
    "A Secret with credentials for `projectRepo`: `sshPrivateKey` (and `password`), else `accessToken`, else `username` and `password`. It comes before `gitAuth`.",
  ),
};
export type GitAccess = Partial<{ [Field in keyof typeof accessShape]: z.infer<(typeof accessShape)[Field]> }>;

/** The fields that say where the program comes from. A revision pins them, so they take no placeholders. */
const sourceShape = {
  projectRepo: gitUrl.describe(
    "The URL of a Git repository, with no credentials in it. It needs `branch` or `commit`. See docs/sources.md#git.",
  ),
  branch: gitRef.describe("A branch or a tag, which is followed."),
  commit: gitRef.describe("A commit's full hash, or a name that is not followed."),
  ...accessShape,
  sourceDir: z
    .string()
    .min(1)
    .describe(
      "Only in a set: a folder that `apply` uploads, relative to the manifest. See docs/manifests.md#what-sourcedir-uploads.",
    ),
  fluxSource: fields({
    sourceRef: fluxSourceRef.describe("The Flux object, in the stack's namespace."),
    dir: pathInSource.optional().describe("The folder of `Pulumi.yaml` in the artifact."),
  }).describe("Takes the program from a Flux artifact. See docs/sources.md#flux."),
  programRef: fields({ name: objectName.describe("The Program's name.") }).describe(
    "Takes the program from a Program of the same namespace.",
  ),
};

/** What the operator calls a Workspace is a pod. There is none here, so only these of its fields have an effect. */
export const workspaceShape = {
  env: z.array(envVar).describe("Variables for the run, as in a pod."),
  envFrom: z.array(envFromSource).describe("Secrets and ConfigMaps whose keys become variables, as in a pod."),
  local: fields({ dir: z.string().min(1).describe("The folder, which must be under an `--allow-path`.") }).describe(
    "Takes the program from the agent's disk, at each run. See docs/sources.md#a-local-folder.",
  ),
  pulumiLogLevel: z
    .int()
    .min(0)
    .describe("Puts Pulumi's verbose log into the run's. At high levels that can hold secrets from providers."),
  serviceAccountName: objectName.describe("Takes the place of the spec's own `serviceAccountName`."),
};

/** The fields of the operator's Update that are flags of an operation. */
export const updateShape = {
  parallel: z.int().min(1).describe("The most resource operations at a time."),
  message: z.string().describe("The operation's message, for the stack's history."),
  expectNoChanges: z
    .boolean()
    .describe(
      "Fails an update or a preview that changes anything. Pulumi applies an update's changes first, so its retry passes.",
    ),
  replace: z.array(z.string()).describe("URNs that an update or a preview replaces."),
  target: z
    .array(z.string())
    .describe("URNs to which the operation is limited. A destroy then leaves the other resources, and the stack."),
  targetDependents: z.boolean().describe("Also takes in what depends on the targets."),
  refresh: z.boolean().describe("Refreshes the state as part of the operation."),
  continueOnError: z.boolean().describe("An update or a destroy goes on with other resources when one fails."),
  remove: z
    .boolean()
    .describe("A destroy removes the emptied stack from its backend. Default: only on the agent's volume."),
  runProgram: z.boolean().describe("A destroy runs the program. In an update or a preview, the refresh does."),
};

/** The fields that reach the agent. */
const runShape = {
  backend: location
    .min(1)
    .refine(
      (url) => splitCredentials(url).credentials.length === 0,
      "the URL holds a password, a token or a key, which would be stored and shown. Give the URL in envRefs, as PULUMI_BACKEND_URL.",
    )
    .describe("The URL of the backend that holds the state, with no credentials in it. See docs/backends.md."),
  secretsProvider: z
    .string()
    .min(1)
    .describe("The secrets provider of a new stack. See docs/backends.md#secrets-providers."),
  useLocalStackOnly: z
    .boolean()
    .describe("A stack that the backend lacks is not created, and stalls as `StackNotFound`."),

  // Of a key that is given twice, the later in this order wins.
  config: jsonMap.describe("Plain config: strings, numbers, lists and maps. See docs/stack-spec.md#config."),
  configRef: z.record(z.string(), configMapRef).describe("Plain config from ConfigMaps, by config key."),
  secrets: z.record(z.string(), z.string()).describe("Secret config, written in the manifest."),
  secretsRef: z.record(z.string(), resourceRef).describe("Secret config from references, by config key."),
  secretPaths: z
    .record(z.string(), resourceRef)
    .describe("Secrets inside config values, by their path as `pulumi config set --path` takes it."),
  environment: z
    .array(z.string().min(1))
    .describe("ESC environments, added after those of the checked-in file. They need Pulumi Cloud."),

  accessTokenSecret: objectName.describe("A Secret whose key `accessToken` becomes `PULUMI_ACCESS_TOKEN`."),
  envs: z.array(objectName).describe("ConfigMaps whose every key becomes a variable."),
  envSecrets: z.array(objectName).describe("Secrets whose every key becomes a variable."),
  envRefs: z
    .record(variableName, resourceRef)
    .describe("Variables from references, by name. See docs/stack-spec.md#variables."),
  serviceAccountName: objectName.describe(
    "The run's identity in Kubernetes. Default: the agent's. See docs/stack-spec.md#service-accounts.",
  ),

  /** For a Flux source, the intent has its `dir` here. */
  repoDir: pathInSource.describe("The folder of `Pulumi.yaml`, in the repository or in `sourceDir`."),
  skipUnchanged: z
    .boolean()
    .describe("A commit that changes nothing under `repoDir` runs nothing. See docs/sources.md#monorepos."),
  watchPaths: z.array(pathInSource).describe("More paths that count as a change. It implies `skipUnchanged`."),

  targets: z.array(z.string()).describe("URNs to which an update or a preview is limited. A destroy is not."),
  targetDependents: z.boolean().describe("Also takes in what depends on `targets`."),
  refresh: z.boolean().describe("Refreshes the state as part of an update or a preview."),
  expectNoRefreshChanges: z
    .boolean()
    .describe(
      "With `refresh`: fails the run if a refresh would change the state. The state is left as it was, so a retry fails too.",
    ),
  preview: z.boolean().describe("Only previews. Success is Ready. It gives no outputs, and a delete destroys nothing."),
  runProgram: z
    .boolean()
    .describe("A destroy runs the program, and so needs the source. See docs/stack-spec.md#destroy."),

  continueResyncOnCommitMatch: z
    .boolean()
    .describe("Runs again every `resyncFrequencySeconds`, although nothing has changed."),
  resyncFrequencySeconds: z
    .int()
    .min(0)
    .max(MAX_TIMER_HOURS * 3600)
    .describe("The period of a branch's look-ups, and of resyncs. Less than 60 counts as 60. Default: 60."),
  timeout: duration
    .refine(
      (text) => (parseDurationMs(text) ?? 0) <= MAX_TIMER_HOURS * 3_600_000,
      `expected at most ${MAX_TIMER_HOURS}h.`,
    )
    .describe("The limit of one run, with its install. Default: `1h`."),
  maxRetries: z
    .int()
    .min(0)
    .describe(
      "How often the program's own error is retried before the stack stalls. Default: 3. See docs/agent.md#failures.",
    ),
  retryMaxBackoffDurationSeconds: z
    .int()
    .min(1)
    .max(MAX_TIMER_HOURS * 3600)
    .describe("The longest wait between retries. Default: 300."),
  retryOnUpdateConflict: z
    .boolean()
    .describe(
      "With `false`, someone else's lock stalls the stack. Otherwise the run is retried until the lock is gone.",
    ),

  workspaceTemplate: z
    .looseObject({
      spec: z
        .looseObject(workspaceShape)
        .partial()
        .optional()
        .meta({ title: "Workspace spec" })
        .describe("The fields that work without a pod. Any other is accepted, with a warning."),
    })
    .describe(
      "The operator's template of a Workspace. Stacks run in the agent, so only a few of its fields have an effect.",
    ),
  updateTemplate: z
    .looseObject({
      spec: z
        .looseObject(updateShape)
        .partial()
        .optional()
        .meta({ title: "Update spec" })
        .describe(
          "Flags of updates, previews and destroys. They beat the spec's own fields, and unlike those they reach a destroy.",
        ),
    })
    .describe("The operator's template of an Update. Only its `spec` has an effect."),
};

const templateShape = {
  ...sourceShape,
  ...runShape,
  stack: z
    .string()
    .min(1)
    .describe(
      "The Pulumi stack's name: `dev`, `org/dev` or `org/project/dev`. It is created if absent. A Stack must give it. In a set the default is the stack's id with dots for slashes, cut with a hash past 100 characters.",
    ),
  destroyOnFinalize: z
    .boolean()
    .describe(
      "Whether a delete destroys the resources. A Stack that does not say leaves them. A set that does not say needs `--destroy` or `--orphan` at each `delete` and `prune`.",
    ),
  prerequisites: z
    .array(
      fields({
        name: objectName.describe("In a Stack, a Stack of the same namespace and cluster. In a set, a set."),
        requirement: fields({
          succeededWithinDuration: duration
            .optional()
            .describe("If its last success is older than this, it is run again first."),
        })
          .optional()
          .describe("What more is asked of it."),
      }),
    )
    .describe("Stacks that must have succeeded first. See docs/dependencies.md#prerequisites."),
  shallow: z.boolean().describe("Has no effect: every fetch is without history."),
  initOnCreate: z.boolean().describe("Has no effect: an absent stack is created anyway."),
  workspaceReclaimPolicy: z.enum(["Retain", "Delete"]).describe("Has no effect, and gets a warning: there is no pod."),
};

export const SOURCE_FIELDS = Object.keys(sourceShape);

/** The fields that a run needs, but for those that come with its source. */
export const RUN_FIELDS: ReadonlySet<string> = new Set(Object.keys(runShape).filter((field) => field !== "repoDir"));
export type RunSpec = Partial<z.infer<z.ZodObject<typeof runShape & typeof accessShape>>>;

export const STACK_SPEC_TITLE = "Stack spec";

/** A stack's template once its overrides and placeholders are in. */
export const filledTemplate = fields(templateShape).partial().meta({ title: STACK_SPEC_TITLE });
export type FilledTemplate = z.infer<typeof filledTemplate>;

const { sourceDir, ...stackShape } = filledTemplate.shape;

/** The spec of a `pulumi.com` Stack. */
export const stackSpec = z
  .preprocess((spec) => asTheOperatorReads(spec as Json, []), fields({ ...stackShape, stack: templateShape.stack }))
  .meta({ title: STACK_SPEC_TITLE })
  .describe("The program to run, with its config and its state.");
export type StackSpec = z.infer<typeof stackSpec>;

const HOLDERS_OF_SECRETS = ["secrets", "literal", "env"];
const PERIODS = ["resyncFrequencySeconds", "retryMaxBackoffDurationSeconds"];

/** To the operator a null or a Go zero value is an absent field, and Helm charts and typed clients write many. */
function asTheOperatorReads(value: Json, path: string[]): Json | undefined {
  const [name = "", parent = ""] = path.toReversed();
  // The user's own values may be empty.
  if (path.length === 2 && parent === "config") return value ?? undefined;
  // A null beside a secret is more likely the half of it that YAML has split off, and is left to be refused.
  if (HOLDERS_OF_SECRETS.includes(parent) && name !== "valueFrom")
    return name === "value" ? (value ?? undefined) : value;
  if (value === null || value === "") return undefined;
  if (typeof value === "number" && PERIODS.includes(name))
    return value > 0 ? Math.min(value, MAX_TIMER_HOURS * 3600) : undefined;
  if (typeof value === "number" && name === "parallel" && value <= 0) return undefined;
  if (Array.isArray(value)) return value.map((item) => asTheOperatorReads(item, path) ?? item);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, asTheOperatorReads(item, [...path, key])] as const);
  return Object.fromEntries(entries.filter((entry): entry is [string, Json] => entry[1] !== undefined));
}

const SHORTEST_RESYNC_SECONDS = 60;

/** The period of a branch's look-ups and of resyncs. */
export function resyncPeriodMs(seconds: unknown): number {
  return Math.max(SHORTEST_RESYNC_SECONDS, typeof seconds === "number" ? seconds : 0) * 1000;
}
