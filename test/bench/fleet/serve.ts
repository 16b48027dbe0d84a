// The child's side of child.ts.
import { inspect } from "node:util";

export interface Question {
  id: number;
  name: string;
  args: unknown[];
}

export interface Answer {
  id: number;
  value?: unknown;
  error?: string;
}

/** Answers calls of these functions, and ends with the parent. */
export function serve(functions: Record<string, (...args: never[]) => unknown>) {
  process.on("message", ({ id, name, args }: Question) => {
    if (!Object.hasOwn(functions, name)) return;
    new Promise((resolve) => resolve(functions[name]!(...(args as never[])))).then(
      (value) => process.send!({ id, value } satisfies Answer),
      (error: unknown) => process.send!({ id, error: inspect(error) } satisfies Answer),
    );
  });
  process.once("disconnect", () => process.exit(1));
}
