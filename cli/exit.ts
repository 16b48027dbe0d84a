import { CommanderError } from "commander";
import { FleetError, messageOf, type ErrorCode } from "../lib/model/errors.ts";
import { printError } from "./output/terminal.ts";

const EXIT_CODE_OF: Record<ErrorCode, number> = {
  failed: 1,
  invalid: 2,
  "not-found": 2,
  timeout: 3,
  unavailable: 5,
  denied: 5,
};

export const EXIT_CODES_HELP = `
Exit codes:
  0 done, 1 the operation failed, 2 bad usage or bad input, 3 timed out, 5 hub unreachable or access refused`;

/** Says on standard error what went wrong, and returns the exit code. */
export function reportFailure(thrown: unknown): number {
  // Commander has printed its own message, or the help that was asked for.
  if (thrown instanceof CommanderError) return thrown.exitCode === 0 ? 0 : EXIT_CODE_OF.invalid;
  if (thrown instanceof FleetError) {
    printError(thrown.message);
    return EXIT_CODE_OF[thrown.code];
  }
  // A system error explains itself. Anything else is a bug, and whoever reports it needs the trace.
  const trace = thrown instanceof Error && !("syscall" in thrown) ? thrown.stack : undefined;
  printError(trace ?? messageOf(thrown));
  return EXIT_CODE_OF.failed;
}
