// Runs a command with a new-enough Node and the dependencies' programs on PATH: node scripts/with-node.js eslint .
import { runWithNode } from "./bootstrap.js";

const [command, ...args] = process.argv.slice(2);
if (command === undefined) {
  console.error("Usage: node scripts/with-node.js COMMAND [ARGUMENT...]");
  process.exit(2);
}
await runWithNode(command, args);
