import { LineCounter, parseAllDocuments, type ScalarTag, type Tags } from "yaml";
import { FleetError } from "../../lib/model/errors.ts";
import type { Json } from "../../lib/model/json.ts";

const implicit = (type: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag => ({
  tag: `tag:yaml.org,2002:${type}`,
  default: true,
  test,
  resolve,
});

/** What kubectl keeps of YAML 1.1, and manifests rely on: a file mode such as `0644`, and `yes` for true. */
const KUBECTL_TAGS = [
  implicit("int", /^0[0-7]+$/, (text) => parseInt(text, 8)),
  implicit("bool", /^(yes|Yes|YES|on|On|ON|no|No|NO|off|Off|OFF)$/, (text) => /^(yes|on)$/i.test(text)),
];

/** The one document in the YAML or JSON text of the input `name`. Its errors never quote the text. */
export function parseYamlText(name: string, text: string): Json {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(dedented(text.replace(/^\ufeff/gm, "").replace(/\r\n?/g, "\n")), {
    schema: "core",
    customTags: (tags): Tags => [...KUBECTL_TAGS, ...tags],
    merge: true,
    stringKeys: true,
    resolveKnownTags: false,
    lineCounter,
  });
  const refuse = (cause: string): never => {
    throw new FleetError("invalid", `${name} ${cause}`);
  };
  const values = documents.map((document) => {
    const error = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (error) {
      const { line, col } = lineCounter.linePos(error.pos[0]);
      const fix = "Check the indentation, and put a value that starts with a symbol in quotes.";
      refuse(
        `is not valid YAML at line ${line}, column ${col}: ${error.code.toLowerCase().replaceAll("_", " ")}. ${fix}`,
      );
    }
    try {
      return JSON.parse(JSON.stringify(document.toJS())) as Json;
    } catch {
      return refuse('has a YAML alias that cannot be resolved. Put a value that starts with "*" in quotes.');
    }
  });
  const [first, ...others] = values.filter((value) => value !== null);
  if (others.length > 0) refuse(`has ${others.length + 1} YAML documents. Make a resource for each.`);
  return first ?? refuse("is empty.");
}

/** Text in a program is indented with the code around it, perhaps by tabs, and YAML allows neither before `---`. */
function dedented(text: string): string {
  const lines = text.split("\n");
  const margins = lines.filter((line) => !/^\s*(#|$)/.test(line)).map((line) => /^[ \t]*/.exec(line)?.[0] ?? "");
  const margin = margins.reduce((a, b) => (b.length < a.length ? b : a), margins[0] ?? "");
  return lines.map((line) => (line.startsWith(margin) ? line.slice(margin.length) : line.trimStart())).join("\n");
}
