import { Command, Option } from "commander";
import { hasCode } from "../lib/model/errors.ts";
import { registerApply } from "./apply.ts";
import { registerCluster } from "./cluster.ts";
import { registerDaemons } from "./daemons.ts";
import { registerDelete } from "./delete.ts";
import { registerDemo } from "./demo.ts";
import { EXIT_CODES_HELP, reportFailure } from "./exit.ts";
import type { GlobalFlags } from "./flags.ts";
import { registerFreeze } from "./freeze.ts";
import { registerGet } from "./get.ts";
import { registerImport } from "./import.ts";
import { registerLab } from "./lab.ts";
import { registerPins } from "./pin.ts";
import { registerRollout } from "./rollout.ts";
import { registerRuns } from "./runs.ts";
import { registerSecret } from "./secret.ts";
import { registerStack } from "./stack.ts";
import { registerStatus } from "./status.ts";
import { registerVersion } from "./version.ts";

// A command loads gRPC, zod or a daemon only when it runs, which keeps start-up fast.
const program = new Command("stackfleet")
  .description("Run Pulumi stacks on many Kubernetes clusters, from one hub.")
  .addOption(new Option("--context <name>", "which hub of STACKFLEET_CONFIG to use").env("STACKFLEET_CONTEXT"))
  .option("-y, --yes", "answer yes to any question")
  .hook("preAction", (root, command) => {
    const { context, yes } = root.opts<GlobalFlags>();
    command.setOptionValue("context", context || undefined).setOptionValue("yes", yes);
  })
  .showHelpAfterError("Add --help to see the usage.")
  .addHelpText("after", EXIT_CODES_HELP)
  .exitOverride();

program.commandsGroup("Change the fleet:");
registerApply(program);
registerDelete(program);
registerRuns(program);
registerSecret(program);
registerCluster(program);
registerImport(program);

program.commandsGroup("Steer releases:");
registerRollout(program);
registerPins(program);
registerFreeze(program);

program.commandsGroup("See the fleet:");
registerStatus(program);
registerGet(program);
registerStack(program);

program.commandsGroup("Run stackfleet:");
registerDaemons(program);
registerLab(program);
registerDemo(program);

program.commandsGroup("About:");
registerVersion(program);
program.helpCommand("help [command]", "Print a command's help.");

// A reader that has seen enough, as `head` has, is no error. It ends a command, unless that has a verdict to wait for.
program.hook("preAction", (_root, command) => {
  process.stdout.on("error", (error) => {
    if (!hasCode(error, "EPIPE")) process.exit(reportFailure(error));
    if (!command.getOptionValue("wait")) process.exit();
  });
});
// Help, progress and messages that nobody reads change nothing.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

try {
  await program.parseAsync();
} catch (thrown) {
  process.exitCode = reportFailure(thrown);
  // gRPC cannot cancel a handshake with a server that stays silent, and that socket would keep the process alive.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  process.exit();
}
