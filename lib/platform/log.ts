import { pino, type Logger } from "pino";

export type { Logger };

/** JSON lines on standard error, written synchronously so that a crash loses none. */
export function createLogger(component: string, level: string): Logger {
  return pino(
    {
      level,
      base: { component },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    process.stderr,
  );
}
