/** Keys and list indexes, from a document's root. */
export type Path = readonly (string | number)[];

/** One thing wrong with a manifest. Whoever read the file turns the path into a line. */
export interface Problem {
  path: Path;
  message: string;
}

/** `spec.overrides[0].match` */
export function formatPath(path: Path): string {
  return path
    .map((step, index) => (/^\d+$/.test(String(step)) ? `[${step}]` : index === 0 ? step : `.${step}`))
    .join("");
}
