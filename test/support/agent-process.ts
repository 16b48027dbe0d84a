// A program for tests to kill: it works on the stacks that it finds in the data folder given.
import { TestAgent } from "./agent.ts";

await new TestAgent(process.argv[2]!).start();
