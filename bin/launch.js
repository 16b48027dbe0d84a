// Runs a bundle of the build, under the tools' Node if this one is too old.
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

function fail(message) {
  console.error(message);
  process.exit(1);
}

export async function launch(bundle, command) {
  const { isAtLeast, MINIMUM_NODE } = await import("../dist/lib/tools/versions.js").catch(() =>
    fail(`stackfleet is not built. Run "npm run setup" in ${root}`),
  );

  if (isAtLeast(process.version, MINIMUM_NODE)) {
    // SIGKILL cannot be passed on, so the Node that took over follows the first by itself.
    process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));
    process.channel?.unref();
    const { runBundle } = await import("../dist/lib/platform/bundle.js");
    runBundle(`${root}dist/bundles/${bundle}.cjs`, command);
  } else {
    const { findNewNode, handOver } = await import("../dist/lib/tools/new-node.js");
    const { node, env } = await findNewNode().catch((error) =>
      fail(`Node ${process.version} is too old. ${error.message}`),
    );
    await handOver(node, process.argv.slice(1), { env, ipc: true });
  }
}
