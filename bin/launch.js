// Runs a module of the build, under the tools' Node if this one is too old.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

function fail(message) {
  console.error(message);
  process.exit(1);
}

export async function launch(module) {
  const main = new URL(`../dist/${module}.js`, import.meta.url);
  if (!existsSync(main))
    fail(`stackfleet is not built. Run "npm run setup" in ${fileURLToPath(new URL("..", import.meta.url))}`);

  const { findNewNode, handOver, isNodeNewEnough } = await import("../dist/lib/tools/new-node.js");

  if (isNodeNewEnough) {
    // SIGKILL cannot be passed on, so the Node that took over follows the first by itself.
    process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));
    process.channel?.unref();
    await import(main.href);
  } else {
    const { node, env } = await findNewNode().catch((error) =>
      fail(`Node ${process.version} is too old. ${error.message}`),
    );
    await handOver(node, process.argv.slice(1), { env, ipc: true });
  }
}
