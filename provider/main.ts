// A program: `pulumi-resource-stackfleet`. The engine starts it with its own address, and reads the port that it prints.
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import providerService from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import { startProbeRelay } from "../lib/platform/probe-relay.ts";
import { EngineLog } from "./plugin/engine-log.ts";
import { createService } from "./plugin/service.ts";

const PARENT_CHECK_MS = 1000;

const server = new Server({ "grpc.max_receive_message_length": -1 });
const engineAddress = process.argv.slice(2).findLast((argument) => /^[^/]+:\d+$/.test(argument));
server.addService(providerService.ResourceProviderService, createService(new EngineLog(engineAddress)));
// A bundle cannot await at its top level.
void promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure())
  .then(startProbeRelay)
  .then((port) => process.stdout.write(`${port}\n`));

// An engine that is killed stops no plugin, and one that went on waiting would later write with nobody to record it.
const parent = process.ppid;
setInterval(() => {
  if (process.ppid !== parent) process.exit(1);
}, PARENT_CHECK_MS);
