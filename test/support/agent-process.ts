// A program for tests to kill: it works on the stacks that it finds in the data folder given.
import { TestAgent } from "./agent.ts";

const [dataDir, kubeconfig] = process.argv.slice(2);
await new TestAgent(dataDir!, { kubeconfig, concurrency: 8 }).start();
