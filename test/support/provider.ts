// Drives the real plugin over its real gRPC interface. SIMULATED: the engine, by these calls and a server for its log.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { credentials, Server, ServerCredentials, type ServiceError } from "@grpc/grpc-js";
import engineService from "@pulumi/pulumi/proto/engine_grpc_pb.js";
import type engine from "@pulumi/pulumi/proto/engine_pb.js";
import providerService from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import provider from "@pulumi/pulumi/proto/provider_pb.js";
import rpc from "@pulumi/pulumi/proto/status_pb.js";
import { execa } from "execa";
import empty from "google-protobuf/google/protobuf/empty_pb.js";
import { inheritedVariables } from "../../lab/variables.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { entryPoint } from "../../lib/platform/installation.ts";
import { fromStruct, toStruct, unary } from "../../provider/plugin/wire.ts";

type Client = InstanceType<typeof providerService.ResourceProviderClient>;

export class TestPlugin {
  readonly messages: { urn: string; text: string }[] = [];
  readonly stop: () => Promise<void>;
  readonly #client: Client;

  private constructor(port: string, stop: () => Promise<unknown>) {
    const options = { "grpc.enable_http_proxy": 0 };
    this.#client = new providerService.ResourceProviderClient(
      `127.0.0.1:${port}`,
      credentials.createInsecure(),
      options,
    );
    this.stop = async () => {
      this.#client.close();
      await stop();
    };
  }

  static async start(kubeconfig: string) {
    const server = new Server();
    const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
    const env = { ...inheritedVariables(), KUBECONFIG: kubeconfig };
    const options = { env, extendEnv: false, reject: false, stderr: "inherit" } as const;
    const child = execa(process.execPath, [entryPoint("provider/main"), `127.0.0.1:${port}`], options);
    const [line] = (await once(createInterface(child.stdout), "line")) as [string];
    const plugin = new TestPlugin(line, () => {
      server.forceShutdown();
      child.kill();
      return child;
    });
    server.addService(engineService.EngineService, {
      log: unary((request: engine.LogRequest) => {
        plugin.messages.push({ urn: request.getUrn(), text: request.getMessage() });
        return new empty.Empty();
      }),
    });
    await plugin.configure({});
    return plugin;
  }

  call<Response>(method: keyof Client, request: object) {
    type Send = (request: object, done: (error: unknown, response: Response) => void) => void;
    return promisify(this.#client[method].bind(this.#client) as Send)(request);
  }

  async configure(config: object) {
    await this.call("configure", new provider.ConfigureRequest().setArgs(toStruct(config)));
  }

  async diffConfig(olds: object, news: object) {
    const request = new provider.DiffRequest().setOldInputs(toStruct(olds)).setNews(toStruct(news));
    return summaryOf(await this.call("diffConfig", request));
  }

  patch(name: string) {
    return new TestResource(this, `urn:pulumi:test::provider::stackfleet:index:ObjectPatch::${name}`);
  }

  apply(name: string) {
    return new TestResource(this, `urn:pulumi:test::provider::stackfleet:index:ObjectApply::${name}`);
  }
}

/** One resource and its state. */
export class TestResource {
  urn: string;
  id = "";
  inputs: JsonObject = {};
  outputs: JsonObject = {};
  ignoreChanges: string[] = [];
  customTimeoutSeconds = 0;
  readonly #plugin: TestPlugin;

  constructor(plugin: TestPlugin, urn: string) {
    this.#plugin = plugin;
    this.urn = urn;
  }

  get said() {
    return this.#plugin.messages.flatMap(({ urn, text }) => (urn === this.urn ? text : [])).join("\n");
  }

  async check(given: object) {
    const request = new provider.CheckRequest().setUrn(this.urn).setNews(toStruct(given));
    const response = await this.#plugin.call<provider.CheckResponse>("check", request);
    for (const failure of response.getFailuresList()) throw new Error(failure.getReason());
    return fromStruct(response.getInputs());
  }

  async diff(given: object) {
    const request = new provider.DiffRequest().setUrn(this.urn).setId(this.id).setOlds(toStruct(this.outputs));
    request.setOldInputs(toStruct(this.inputs)).setNews(toStruct(await this.check(given)));
    return summaryOf(await this.#plugin.call("diff", request.setIgnorechangesList(this.ignoreChanges)));
  }

  async preview(given: object) {
    return fromStruct((await this.#put(await this.check(given), true)).getProperties());
  }

  /** Creates or updates. Like the engine, it keeps the state that comes with a failure. */
  async up(given: object) {
    const inputs = await this.check(given);
    const keep = (result: provider.CreateResponse | provider.UpdateResponse | provider.ErrorResourceInitFailed) => {
      [this.inputs, this.outputs] = [inputs, fromStruct(result.getProperties())];
      if ("getId" in result) this.id = result.getId();
    };
    try {
      keep(await this.#put(inputs, false));
    } catch (error) {
      for (const bytes of (error as ServiceError).metadata.get("grpc-status-details-bin")) {
        const [detail] = rpc.Status.deserializeBinary(new Uint8Array(bytes as Buffer)).getDetailsList();
        keep(provider.ErrorResourceInitFailed.deserializeBinary(detail!.getValue_asU8()));
      }
      throw error;
    }
    return this;
  }

  async refresh() {
    const request = new provider.ReadRequest().setUrn(this.urn).setId(this.id).setProperties(toStruct(this.outputs));
    const response = await this.#plugin.call<provider.ReadResponse>("read", request);
    [this.id, this.outputs] = [response.getId(), fromStruct(response.getProperties())];
  }

  async destroy() {
    assert.notEqual(this.id, "", "the resource is not in the state");
    const request = new provider.DeleteRequest().setUrn(this.urn).setId(this.id).setProperties(toStruct(this.outputs));
    await this.#plugin.call(
      "delete",
      request.setOldInputs(toStruct(this.inputs)).setTimeout(this.customTimeoutSeconds),
    );
    this.id = "";
  }

  #put(inputs: JsonObject, isPreview: boolean) {
    const request = this.id
      ? new provider.UpdateRequest()
          .setId(this.id)
          .setOlds(toStruct(this.outputs))
          .setNews(toStruct(inputs))
          .setIgnorechangesList(this.ignoreChanges)
      : new provider.CreateRequest().setProperties(toStruct(inputs));
    request.setUrn(this.urn).setPreview(isPreview).setTimeout(this.customTimeoutSeconds);
    return this.#plugin.call<provider.CreateResponse | provider.UpdateResponse>(this.id ? "update" : "create", request);
  }
}

function summaryOf(response: provider.DiffResponse) {
  if (response.getChanges() === provider.DiffResponse.DiffChanges.DIFF_NONE) return "same";
  if (response.getReplacesList().length === 0) return "update";
  return response.getDeletebeforereplace() ? "delete, then create" : "replace";
}
