export const VERDICTS = ["ok", "warn", "fail"] as const;

/** One line of `stackfleet doctor`. */
export interface Check {
  name: string;
  verdict: (typeof VERDICTS)[number];
  /** What was found and, unless that is fine, the fix. */
  message: string;
}

export function mebibytes(bytes: number): string {
  return `${Math.round(bytes / 2 ** 20)} MiB`;
}
