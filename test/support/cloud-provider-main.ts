// A program: `pulumi-resource-cloud`, a real provider plugin that STANDS IN FOR AWS. Like that one, it is configured with
// a region, and replaces its resources when the region changes. A bucket is the file CLOUD_FOLDER/REGION/NAME.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { promisify } from "node:util";
import { Server, ServerCredentials, type handleUnaryCall } from "@grpc/grpc-js";
import plugin from "@pulumi/pulumi/proto/plugin_pb.js";
import providerService from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import provider from "@pulumi/pulumi/proto/provider_pb.js";
import { startProbeRelay } from "../../lib/platform/probe-relay.ts";

const load = createRequire(import.meta.url);
const { Struct } = load("google-protobuf/google/protobuf/struct_pb") as {
  Struct: { fromJavaScript(value: object): never };
};
const { Empty } = load("google-protobuf/google/protobuf/empty_pb") as { Empty: new () => object };
const { DIFF_NONE, DIFF_SOME } = provider.DiffResponse.DiffChanges;

let region = "";
const read = (struct: unknown) => (struct as { toJavaScript(): Record<string, string> }).toJavaScript();
const fileOf = (properties: unknown) => path.join(process.env.CLOUD_FOLDER!, region, read(properties).name!);
const unary =
  <Request>(answer: (request: Request) => object): handleUnaryCall<Request, object> =>
  ({ request }, callback) =>
    callback(null, answer(request));

const check = unary((request: provider.CheckRequest) => new provider.CheckResponse().setInputs(request.getNews()));
const replaceOn = (...fields: string[]) =>
  unary((request: provider.DiffRequest) => {
    const changed = fields.filter((field) => read(request.getOlds())[field] !== read(request.getNews())[field]);
    return new provider.DiffResponse().setReplacesList(changed).setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE);
  });

const text = { type: "string" };
const schema = {
  name: "cloud",
  config: { variables: { region: text } },
  resources: { "cloud:index:Bucket": { inputProperties: { name: text, note: text }, properties: { name: text } } },
};

const server = new Server();
server.addService(providerService.ResourceProviderService, {
  getPluginInfo: unary(() => new plugin.PluginInfo().setVersion("1.0.0")),
  getSchema: unary(() => new provider.GetSchemaResponse().setSchema(JSON.stringify(schema))),
  checkConfig: check,
  diffConfig: replaceOn("region"),
  configure: unary((request: provider.ConfigureRequest) => {
    region = read(request.getArgs()).region!;
    return new provider.ConfigureResponse();
  }),
  invoke: unary(() => new provider.InvokeResponse().setReturn(Struct.fromJavaScript({ region }))),
  check,
  diff: replaceOn("name", "note"),
  create: unary((request: provider.CreateRequest) => {
    const [id, file] = [randomUUID(), fileOf(request.getProperties())];
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify({ id, note: read(request.getProperties()).note }));
    return new provider.CreateResponse().setId(id).setProperties(request.getProperties());
  }),
  read: unary((request: provider.ReadRequest) => {
    const file = fileOf(request.getProperties());
    if (!existsSync(file)) return new provider.ReadResponse();
    const { note } = JSON.parse(readFileSync(file, "utf8")) as { note?: string };
    const live = Struct.fromJavaScript({ ...read(request.getProperties()), ...(note !== undefined && { note }) });
    return new provider.ReadResponse().setId(request.getId()).setProperties(live);
  }),
  delete: unary((request: provider.DeleteRequest) => {
    rmSync(fileOf(request.getProperties()));
    return new Empty();
  }),
});
const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
process.stdout.write(`${await startProbeRelay(port)}\n`);
