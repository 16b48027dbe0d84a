// A program: the `pulumi-resource-pulumi-nodejs` plugin. The SDK has the server, and the state has the providers' code.
import { existsSync } from "node:fs";
import { createRequire, Module } from "node:module";
import path from "node:path";
import { hasCode } from "../../lib/model/errors.ts";
import { agentSdk, findInstalled } from "./packages.ts";

// A provider's code loads packages from the working directory.
const { STACKFLEET_PROGRAM_DIR: programDir } = process.env;
if (programDir !== undefined && existsSync(programDir)) process.chdir(programDir);

// eslint-disable-next-line @typescript-eslint/unbound-method -- It is called on its module below.
const load = Module.prototype.require;
Module.prototype.require = function (this: Module, name: string): unknown {
  try {
    return load.call(this, name);
  } catch (error) {
    // Code from the state has no file.
    if (this.filename || !hasCode(error, "MODULE_NOT_FOUND")) throw error;
    const fix =
      "Keep it among the program's dependencies. If this agent has never run the program, set runProgram: true.";
    throw Object.assign(error as Error, {
      message: `A dynamic provider loads "${name}", which is not installed. ${fix}`,
    });
  }
};

const sdk = findInstalled(process.cwd(), "@pulumi/pulumi") ?? agentSdk();
createRequire(import.meta.url)(path.join(sdk, "cmd", "dynamic-provider"));
