import { hasCode } from "../lib/model/errors.ts";
import { reportFailure } from "./exit.ts";
import { program } from "./program.ts";

// A reader that has seen enough, as `head` has, is no error. It ends a command, unless that has a verdict to wait for.
program.hook("preAction", (_root, command) => {
  process.stdout.on("error", (error) => {
    if (!hasCode(error, "EPIPE")) process.exit(reportFailure(error));
    if (!command.getOptionValue("wait")) process.exit();
  });
});
// Help, progress and messages that nobody reads change nothing.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

// A bundle cannot await at its top level.
void main();

async function main(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (thrown) {
    process.exitCode = reportFailure(thrown);
  }
  // gRPC cannot cancel a handshake with a hub that stays silent, and that socket would keep the process alive.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  process.exit();
}
