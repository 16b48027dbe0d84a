// A program: compiles what its argument, a CompileRequest as JSON, names, and prints the errors. It exits with 0 even
// then. It is a process of its own because the compiler takes seconds and hundreds of megabytes.
import { messageOf } from "../../lib/model/errors.ts";
import { compileProgram, type CompileRequest } from "./compile.ts";

try {
  process.stdout.write(compileProgram(JSON.parse(process.argv[2] ?? "") as CompileRequest));
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
  process.exitCode = 1;
}
