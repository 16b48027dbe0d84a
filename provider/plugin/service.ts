// Pulumi's ResourceProvider service. The methods left out answer Unimplemented.
import type { UntypedServiceImplementation } from "@grpc/grpc-js";
import plugin from "@pulumi/pulumi/proto/plugin_pb.js";
import provider from "@pulumi/pulumi/proto/provider_pb.js";
import empty from "google-protobuf/google/protobuf/empty_pb.js";
import { FleetError } from "../../lib/model/errors.ts";
import { isSameValue } from "../../lib/model/fields.ts";
import { version } from "../../lib/platform/installation.ts";
import { findCluster, leadElsewhere, settingsOf, type Settings } from "../cluster/settings.ts";
import { checkedInputs } from "../inputs/inputs.ts";
import { diffResource } from "../resource/diff.ts";
import type { Call, Lifecycle } from "../resource/lifecycle.ts";
import type { EngineLog } from "./engine-log.ts";
import { schema } from "./schema.ts";
import { fromStruct, toStruct, unary } from "./wire.ts";

const { DIFF_NONE, DIFF_SOME } = provider.DiffResponse.DiffChanges;

export function createService(log: EngineLog): UntypedServiceImplementation {
  const cancel = new AbortController();
  let settings: Settings = {};
  let loaded: Promise<Lifecycle> | undefined;
  // A run that changes nothing does without the cluster.
  const lifecycle = (): Promise<Lifecycle> =>
    (loaded ??= import("../resource/lifecycle.ts").then(
      async ({ Lifecycle }) => new Lifecycle(await findCluster(settings)),
    ));
  const callOf = (request: { getUrn(): string; getTimeout(): number }): Call => ({
    urn: request.getUrn(),
    timeoutMs: request.getTimeout() * 1000 || undefined,
    signal: cancel.signal,
    say: (level, message) => log.say(request.getUrn(), level, message),
  });

  return {
    getPluginInfo: unary(() => new plugin.PluginInfo().setVersion(version)),
    getSchema: unary(() => new provider.GetSchemaResponse().setSchema(JSON.stringify(schema))),
    checkConfig: unary((request: provider.CheckRequest) =>
      checked(() => {
        settingsOf(fromStruct(request.getNews()));
        return fromStruct(request.getNews());
      }),
    ),
    diffConfig: unary(diffConfig),
    configure: unary((request: provider.ConfigureRequest) => {
      settings = settingsOf(fromStruct(request.getArgs()));
      loaded = undefined;
      return new provider.ConfigureResponse().setAcceptsecrets(true).setSupportspreview(true);
    }),
    check: unary((request: provider.CheckRequest) =>
      checked(() => checkedInputs(request.getUrn(), fromStruct(request.getNews()))),
    ),
    diff: unary((request: provider.DiffRequest) => diff(request, settings)),
    create: unary(async (request: provider.CreateRequest) => {
      const order = { inputs: fromStruct(request.getProperties()), isPreview: request.getPreview() };
      const { id, outputs } = await (await lifecycle()).put(callOf(request), order);
      return new provider.CreateResponse().setId(order.isPreview ? "" : id).setProperties(toStruct(outputs));
    }),
    update: unary(async (request: provider.UpdateRequest) => {
      const order = {
        inputs: fromStruct(request.getNews()),
        isPreview: request.getPreview(),
        olds: fromStruct(request.getOlds()),
        ignoreChanges: request.getIgnorechangesList(),
      };
      const { outputs } = await (await lifecycle()).put(callOf(request), order);
      return new provider.UpdateResponse().setProperties(toStruct(outputs));
    }),
    read: unary(async (request: provider.ReadRequest) => {
      const response = new provider.ReadResponse();
      // An interrupted create has no id yet, so the agent asks for it by its URN.
      if (request.getId().startsWith("urn:pulumi:")) {
        const found = await (await lifecycle()).recover(request.getId(), fromStruct(request.getInputs()));
        return found ? response.setId(found.id).setProperties(toStruct(found.outputs)) : response;
      }
      const outputs = await (await lifecycle()).read(callOf(request), fromStruct(request.getProperties()));
      return outputs ? response.setId(request.getId()).setProperties(toStruct(outputs)) : response;
    }),
    delete: unary(async (request: provider.DeleteRequest) => {
      const [outputs, inputs] = [fromStruct(request.getProperties()), fromStruct(request.getOldInputs())];
      await (await lifecycle()).delete(callOf(request), outputs, inputs);
      return new empty.Empty();
    }),
    cancel: unary(() => {
      cancel.abort(new FleetError("failed", "The operation was cancelled."));
      return new empty.Empty();
    }),
  };
}

function checked(check: () => object): provider.CheckResponse {
  try {
    return new provider.CheckResponse().setInputs(toStruct(check()));
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    return new provider.CheckResponse().setFailuresList([new provider.CheckFailure().setReason(error.message)]);
  }
}

/** A default provider is given every `stackfleet:*` key of the config, and most of those are the program's. */
async function diffConfig(request: provider.DiffRequest): Promise<provider.DiffResponse> {
  const [olds, news] = [fromStruct(request.getOldInputs() ?? request.getOlds()), fromStruct(request.getNews())];
  const changed = (["kubeconfig", "context", "namespace"] as const).filter((key) => !isSameValue(olds[key], news[key]));
  const isMoved = changed.length > 0 && (await leadElsewhere(olds, news));
  return new provider.DiffResponse()
    .setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE)
    .setDiffsList(changed)
    .setReplacesList(isMoved ? changed : []);
}

async function diff(request: provider.DiffRequest, settings: Settings): Promise<provider.DiffResponse> {
  const found = await diffResource({
    urn: request.getUrn(),
    olds: fromStruct(request.getOlds()),
    oldInputs: fromStruct(request.getOldInputs()),
    inputs: fromStruct(request.getNews()),
    ignoreChanges: request.getIgnorechangesList(),
    defaultNamespace: async () => (await findCluster(settings)).namespace ?? "default",
  });
  const response = new provider.DiffResponse()
    .setChanges(found.isChanged ? DIFF_SOME : DIFF_NONE)
    .setDiffsList([...new Set(found.properties.map(({ name }) => name))])
    .setReplacesList(found.replacedBy === undefined ? [] : [found.replacedBy])
    .setDeletebeforereplace(found.deletesFirst)
    .setHasdetaileddiff(true);
  for (const { name, path, kind, isInput } of found.properties) {
    const code = provider.PropertyDiff.Kind[name === found.replacedBy ? (`${kind}_REPLACE` as const) : kind];
    response.getDetaileddiffMap().set(path, new provider.PropertyDiff().setKind(code).setInputdiff(isInput));
  }
  return response;
}
