// The package's schema, from which Pulumi YAML checks programs and `pulumi package add` makes SDKs.
import { OBJECT_APPLY_TYPE, OBJECT_PATCH_TYPE } from "../../lib/model/object-changes.ts";
import { version } from "../../lib/platform/installation.ts";

const OBJECT_REF_TYPE = "stackfleet:index:ObjectRef";

const text = (description: string): object => ({ type: "string", description });
const flag = (description: string): object => ({ type: "boolean", description });
const anything = (description: string): object => ({ $ref: "pulumi.json#/Any", description });
const objectRef = (description: string): object => ({ $ref: `#/types/${OBJECT_REF_TYPE}`, description });

const settings = {
  kubeconfig: {
    ...text("The text or the path of the cluster's kubeconfig. By default the ambient one."),
    secret: true,
  },
  context: text("The context to use in place of the current one."),
  namespace: text("Where an object is that names no namespace. By default the context's."),
};

const waiting = {
  waitFor: {
    oneOf: [{ type: "string" }, { type: "array", items: { type: "string" } }],
    description: "In place of the kind's own readiness: `condition=Type[=Status]` or `jsonpath={...}[=value]`.",
  },
  skipAwait: flag("Does not wait for the object to be ready."),
  timeout: text("How long to wait for the object to be ready, such as `90s`. By default `10m`."),
};

const outputs = { target: objectRef("The object, with its namespace resolved."), uid: text("The object's UID.") };

export const schema = {
  name: "stackfleet",
  version,
  description: "Patches and applies Kubernetes objects that someone else created, and restores them on destroy.",
  license: "Apache-2.0",
  // Otherwise an SDK asks for no particular version of the plugin.
  language: Object.fromEntries(
    ["nodejs", "python", "csharp", "go"].map((name) => [name, { respectSchemaVersion: true }]),
  ),
  config: { variables: settings },
  provider: { description: "Says which cluster an ObjectPatch or an ObjectApply reaches.", inputProperties: settings },
  types: {
    [OBJECT_REF_TYPE]: {
      type: "object",
      properties: {
        apiVersion: text("Such as `v1` or `apps/v1`."),
        kind: text("Such as `Deployment`."),
        namespace: text("By default the provider's."),
        name: text("The object's name."),
      },
      required: ["apiVersion", "kind", "name"],
    },
  },
  resources: {
    [OBJECT_PATCH_TYPE]: {
      description: "Changes fields of an object that someone else created. Its destroy puts the earlier values back.",
      inputProperties: {
        target: objectRef("The object to change."),
        patch: anything("An object or, for a JSON patch, a list of operations; or either as YAML text."),
        type: text("`strategic`, `merge` or `json`. By default `strategic` for an object, and `json` for a list."),
        targetTimeout: text("How long to wait for a target that does not exist yet. By default `5m`."),
        ...waiting,
      },
      requiredInputs: ["target", "patch"],
      properties: outputs,
      required: Object.keys(outputs),
    },
    [OBJECT_APPLY_TYPE]: {
      description: "Creates an object or takes it over. Its destroy deletes the first, and restores the second.",
      inputProperties: { manifest: anything("One object, or its YAML text."), ...waiting },
      requiredInputs: ["manifest"],
      properties: { ...outputs, created: flag("Whether it created the object.") },
      required: [...Object.keys(outputs), "created"],
    },
  },
};
