import { credentials, Metadata } from "@grpc/grpc-js";
import engineService from "@pulumi/pulumi/proto/engine_grpc_pb.js";
import engine from "@pulumi/pulumi/proto/engine_pb.js";

const MAX_CHARACTERS = 1024 * 1024;
const CALL_TIMEOUT_MS = 10_000;
/** Messages with one stream id are shown as one text. */
const STREAM_IDS = { stdout: 1, stderr: 2 };

/** Passes what a program prints to the engine, which hides the stack's secrets in it before showing it. */
export class EngineOutput {
  readonly #client: InstanceType<typeof engineService.EngineClient>;
  readonly #partialLines = { stdout: "", stderr: "" };
  #characters = 0;
  #sent: Promise<unknown> = Promise.resolve();

  constructor(address: string) {
    this.#client = new engineService.EngineClient(address, credentials.createInsecure(), {
      "grpc.enable_http_proxy": 0,
    });
  }

  write(text: string, stream: "stdout" | "stderr"): void {
    if (this.#characters > MAX_CHARACTERS) return;
    this.#characters += text.length;
    // Whole lines only: a secret cut in two would not be recognised.
    const pending = this.#partialLines[stream] + text;
    const end = pending.lastIndexOf("\n") + 1;
    this.#partialLines[stream] = pending.slice(end);
    this.#send(pending.slice(0, end), stream);
  }

  async close(): Promise<void> {
    if (this.#characters > MAX_CHARACTERS) this.#send("[The rest of the program's output was left out.]\n", "stderr");
    else for (const stream of ["stdout", "stderr"] as const) this.#send(this.#partialLines[stream], stream);
    await this.#sent;
    this.#client.close();
  }

  #send(text: string, stream: "stdout" | "stderr"): void {
    if (text === "") return;
    const request = new engine.LogRequest()
      .setSeverity(engine.LogSeverity.INFO)
      .setMessage(text)
      .setStreamid(STREAM_IDS[stream]);
    // An engine that has gone takes no output, and that is no failure of the program.
    const send = (): Promise<unknown> =>
      new Promise((done) =>
        this.#client.log(request, new Metadata(), { deadline: Date.now() + CALL_TIMEOUT_MS }, done),
      );
    this.#sent = this.#sent.then(send);
  }
}
