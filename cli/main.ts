import { Command } from "commander";
import { hasCode } from "../lib/model/errors.ts";
import { version } from "../lib/platform/installation.ts";
import { registerCluster } from "./cluster.ts";
import { registerDaemons } from "./daemons.ts";
import { EXIT_CODES_HELP, reportFailure } from "./exit.ts";

// The commands' files declare flags only. Each loads what it works with when it runs, which keeps start-up fast.
const program = new Command("stackfleet")
  .description("Run Pulumi stacks on many Kubernetes clusters, from one hub.")
  .version(version)
  .showHelpAfterError("Add --help to see the usage.")
  .addHelpText("after", EXIT_CODES_HELP)
  .exitOverride();

registerCluster(program);
registerDaemons(program);

// A reader that has seen enough, as `head` has, is no error. Nor may losing the progress lines end the work.
process.stdout.on("error", (error) => process.exit(hasCode(error, "EPIPE") ? undefined : reportFailure(error)));
process.stderr.on("error", () => undefined);

try {
  await program.parseAsync();
} catch (thrown) {
  process.exitCode = reportFailure(thrown);
}
