import { promisify } from "node:util";
import { Server, ServerCredentials, type handleUnaryCall } from "@grpc/grpc-js";
import languageService from "@pulumi/pulumi/proto/language_grpc_pb.js";
import language from "@pulumi/pulumi/proto/language_pb.js";
import plugin from "@pulumi/pulumi/proto/plugin_pb.js";
import { messageOf } from "../../lib/model/errors.ts";
import { version } from "../../lib/platform/installation.ts";
import { EngineOutput } from "./engine-output.ts";
import type { ProgramOptions } from "./node-process.ts";
import { findRequiredPackages, type RequiredPackage } from "./packages.ts";
import { runProgram, startSpare, type ProgramCall, type ProgramOutcome } from "./program.ts";

/** What a CLI gives to a host that it starts. */
export interface Launch {
  engineAddress: string;
  /** Laid over the program's. */
  env: NodeJS.ProcessEnv;
}

export interface HostOptions extends ProgramOptions {
  /** Absent if the CLI attaches to the host, and gives its address in the handshake. */
  launch?: () => Promise<Launch>;
  /** The folder of the program that the CLI will ask for, whose process is then started at once. Not with `launch`. */
  expected?: string;
}

export interface LanguageHost {
  port: number;
  /** Ends the program, if it still runs, and the server. */
  stop(): Promise<void>;
}

/** Serves Pulumi's LanguageRuntime for Node on loopback, to one CLI. `signal` interrupts the program. */
export async function startLanguageHost(options: HostOptions, signal: AbortSignal): Promise<LanguageHost> {
  const programs = new Map<AbortController, Promise<ProgramOutcome>>();
  let handshake: Launch = { engineAddress: "", env: {} };
  const { launch = () => Promise.resolve(handshake) } = options;

  async function run(request: language.RunRequest): Promise<language.RunResponse> {
    const cancel = new AbortController();
    const call = { request, spare, signal: AbortSignal.any([signal, cancel.signal]) };
    const running = superviseProgram(call, options, launch);
    programs.set(cancel, running);
    const { error = "", bail = false } = await running;
    programs.delete(cancel);
    return new language.RunResponse().setError(error).setBail(bail);
  }

  const server = new Server({ "grpc.max_receive_message_length": -1 });
  // The methods left out answer Unimplemented, which the engine takes for an older host.
  server.addService(languageService.LanguageRuntimeService, {
    handshake: unary((request: language.LanguageHandshakeRequest) => {
      handshake = { engineAddress: request.getEngineAddress(), env: {} };
      return new language.LanguageHandshakeResponse();
    }),
    getPluginInfo: unary(() => new plugin.PluginInfo().setVersion(version)),
    getRequiredPackages: unary((request: language.GetRequiredPackagesRequest) => {
      const required = findRequiredPackages(request.getInfo()?.getProgramDirectory() ?? ".");
      return new language.GetRequiredPackagesResponse().setPackagesList(required.map(toDependency));
    }),
    run: unary(run),
    // Its request and its answer are both Empty.
    cancel: unary((empty: unknown) => {
      for (const cancel of programs.keys()) cancel.abort();
      return empty;
    }),
  });
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  const spare = options.expected === undefined ? undefined : startSpare(options.expected, options);
  return {
    port,
    async stop() {
      server.forceShutdown();
      for (const cancel of programs.keys()) cancel.abort();
      await Promise.all(programs.values());
      await spare?.end();
    },
  };
}

async function superviseProgram(
  call: Pick<ProgramCall, "request" | "spare" | "signal">,
  options: ProgramOptions,
  launch: () => Promise<Launch>,
): Promise<ProgramOutcome> {
  let output: EngineOutput | undefined;
  try {
    const { engineAddress, env } = await launch();
    const onOutput = (text: string, stream: "stdout" | "stderr"): void =>
      (output ??= new EngineOutput(engineAddress)).write(text, stream);
    return await runProgram({ ...call, engineAddress, onOutput }, { ...options, env: { ...options.env, ...env } });
  } catch (error) {
    return call.signal.aborted ? { bail: true } : { error: `Cannot start the program: ${messageOf(error)}` };
  } finally {
    await output?.close();
  }
}

function toDependency({ name, version, server, parameterization }: RequiredPackage): plugin.PackageDependency {
  const dependency = new plugin.PackageDependency().setKind("resource").setName(name);
  dependency.setVersion(version).setServer(server);
  if (!parameterization) return dependency;
  return dependency.setParameterization(
    new plugin.PackageParameterization()
      .setName(parameterization.name)
      .setVersion(parameterization.version)
      .setValue(Buffer.from(parameterization.value, "base64")),
  );
}

function unary<Request, Response>(
  answer: (request: Request) => Response | Promise<Response>,
): handleUnaryCall<Request, Response> {
  return ({ request }, callback) => {
    Promise.resolve(request)
      .then(answer)
      .then(
        (response) => callback(null, response),
        (error: unknown) => callback({ details: messageOf(error) }),
      );
  };
}
