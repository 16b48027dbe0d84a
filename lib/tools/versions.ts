// Every start loads this, on any Node, so it imports nothing.

/** The oldest that the libraries support. */
export const MINIMUM_NODE = "22.22.0";

/** Whether the first `x.y.z` in `text`, such as what `--version` printed, is `minimum` or later. */
export function isAtLeast(text: string, minimum: string): boolean {
  const version = /\d+\.\d+\.\d+/.exec(text)?.[0];
  if (version === undefined) return false;
  const wanted = minimum.split(".").map(Number);
  const differences = version.split(".").map((part, index) => Number(part) - (wanted[index] ?? 0));
  return (differences.find((difference) => difference !== 0) ?? 0) >= 0;
}
