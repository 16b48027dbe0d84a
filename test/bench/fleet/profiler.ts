// Loaded with --import, so that each stretch of a process's work can have a CPU profile of its own.
import { writeFile } from "node:fs/promises";
import { Session } from "node:inspector/promises";
import { serve } from "./serve.ts";

const session = new Session();
session.connect();

serve({
  async startProfile() {
    await session.post("Profiler.enable");
    await session.post("Profiler.start");
  },
  async endProfile(file: string) {
    await writeFile(file, JSON.stringify((await session.post("Profiler.stop")).profile));
  },
});
