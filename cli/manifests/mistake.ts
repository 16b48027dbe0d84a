import { FleetError } from "../../lib/model/errors.ts";
import { formatPath, type Path } from "../../lib/model/problem.ts";

/** A file, and where in it if that is known. Lines and columns count from 1. */
export interface Position {
  file: string;
  line?: number;
  column?: number;
}

/** Something to say about the input, at its place. */
export interface Mistake extends Position {
  path?: Path;
  message: string;
}

export function formatPosition({ file, line, column }: Position): string {
  return [file, line, column].filter((part) => part !== undefined).join(":");
}

/** As `file:line:column: path: cause`, in the order of the files' text. */
export function formatMistakes(mistakes: readonly Mistake[]): string[] {
  const lines = mistakes
    .toSorted(
      (a, b) => a.file.localeCompare(b.file) || (a.line ?? 0) - (b.line ?? 0) || (a.column ?? 0) - (b.column ?? 0),
    )
    .map((mistake) => [formatPosition(mistake), formatPath(mistake.path ?? []), mistake.message])
    .map((parts) => parts.filter((part) => part !== "").join(": "));
  return [...new Set(lines)];
}

export function refusal(mistakes: readonly Mistake[]): FleetError {
  const lines = formatMistakes(mistakes);
  const count = lines.length === 1 ? "1 problem" : `${lines.length} problems`;
  return new FleetError("invalid", [`The input has ${count}, so nothing was changed.`, ...lines].join("\n"));
}
