// A program: the `pulumi-resource-pulumi-nodejs` plugin. The SDK has the server, and the state has the providers' code.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { agentSdk, findInstalled } from "./packages.ts";

// A provider's code loads packages from the working directory.
const { STACKFLEET_PROGRAM_DIR: programDir } = process.env;
if (programDir !== undefined && existsSync(programDir)) process.chdir(programDir);

const sdk = findInstalled(process.cwd(), "@pulumi/pulumi");
if (sdk === undefined) {
  process.stderr.write(
    "The program's packages are not on this agent, so its dynamic providers can load only Node's own modules. " +
      "If one needs more, set runProgram: true, with a source that can be fetched.\n",
  );
}
createRequire(import.meta.url)(path.join(sdk ?? agentSdk(), "cmd", "dynamic-provider"));
