import { isUtf8 } from "node:buffer";
import type { Mistake } from "./mistake.ts";

const DECLARATIONS = {
  ours: /^[^#\n]*\bapiVersion["']?\s*:\s*["']?stackfleet\.dev\//m,
  operators: /^[^#\n]*\bapiVersion["']?\s*:\s*["']?pulumi\.com\//m,
};

/** A file's text with Unix line ends, from UTF-8 or UTF-16. */
export function decodeText(file: string, bytes: Buffer): string | Mistake {
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes);
  // Files that were joined with `cat` keep their byte-order marks.
  const tidy = text.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
  const isDamaged = encodingOf(bytes) === "utf-8" && !isUtf8(bytes);
  const index = tidy.indexOf(isDamaged ? "\ufffd" : "\0");
  if (index < 0) return tidy;
  const lines = tidy.slice(0, index).split("\n");
  const message = "this is not UTF-8 or UTF-16 text. Save the file as UTF-8.";
  return { file, line: lines.length, column: index - tidy.lastIndexOf("\n", index), message };
}

/** Without a byte-order mark, UTF-16 shows by the zero byte in its first character, which in YAML is ASCII. */
function encodingOf([first, second]: Buffer): "utf-8" | "utf-16le" | "utf-16be" {
  if ((first === 0xff && second === 0xfe) || second === 0) return "utf-16le";
  return (first === 0xfe && second === 0xff) || first === 0 ? "utf-16be" : "utf-8";
}

/** Whether a file among a program's own says that it is a manifest, however malformed the rest is. */
export function declaresManifest(bytes: Buffer, api: keyof typeof DECLARATIONS = "ours"): boolean {
  return DECLARATIONS[api].test(new TextDecoder(encodingOf(bytes)).decode(bytes));
}

export function hasManifestExtension(name: string): boolean {
  return /\.(ya?ml|json)$/i.test(name);
}
