import { credentials, Metadata } from "@grpc/grpc-js";
import engineService from "@pulumi/pulumi/proto/engine_grpc_pb.js";
import engine from "@pulumi/pulumi/proto/engine_pb.js";

const CALL_TIMEOUT_MS = 10_000;

/** `progress` is shown beside the resource until the next one, and is not kept. */
export type Level = "progress" | "info" | "warning";

/** Messages about a resource, which the engine shows under its name. */
export class EngineLog {
  readonly #client: InstanceType<typeof engineService.EngineClient> | undefined;

  /** With no address, as when only the schema is asked for, messages go nowhere. */
  constructor(address: string | undefined) {
    if (address === undefined) return;
    this.#client = new engineService.EngineClient(address, credentials.createInsecure(), {
      "grpc.enable_http_proxy": 0,
    });
  }

  /** Never fails: an engine that takes no message is no reason to stop halfway through a change. */
  async say(urn: string, level: Level, message: string): Promise<void> {
    const client = this.#client;
    if (!client) return;
    const request = new engine.LogRequest()
      .setUrn(urn)
      .setSeverity(level === "warning" ? engine.LogSeverity.WARNING : engine.LogSeverity.INFO)
      .setEphemeral(level === "progress")
      .setMessage(message);
    await new Promise((done) => client.log(request, new Metadata(), { deadline: Date.now() + CALL_TIMEOUT_MS }, done));
  }
}
