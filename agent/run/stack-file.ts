import { isMap, isScalar, isSeq, parseDocument, Scalar, visit, YAMLMap, YAMLSeq, type Document, type Node } from "yaml";
import { messageOf } from "../../lib/model/errors.ts";
import type { Json } from "../../lib/model/json.ts";
import { StackFailure } from "../schedule/runner.ts";

// With this schema no scalar is interpreted, so each reaches Pulumi as it was written: `1.10` is not made `1.1`.
const VERBATIM = { schema: "failsafe", logLevel: "error", prettyErrors: false, stringKeys: true } as const;
/** JSON takes these as they are, but Go's YAML refuses them or reads them as line breaks. */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g;
const ENCRYPTION_FIELDS = ["secretsprovider", "encryptedkey", "encryptionsalt"] as const;

/** The fields that say how a file's secrets are encrypted. With none, the backend decides. */
export type Encryption = Partial<Record<(typeof ENCRYPTION_FIELDS)[number], string>>;

/** A config key, and the way from there into its value. */
export type ConfigPath = [key: string, ...steps: (string | number)[]];

/** A Pulumi.<stack>.yaml that is being edited. */
export class StackFile {
  readonly name: string;
  readonly #project: string;
  readonly #document: Document;
  readonly #config: YAMLMap;

  constructor(name: string, text: string, project: string) {
    this.name = name;
    this.#project = project;
    this.#document = parseStackFile(name, text);
    const config = this.#document.get("config");
    this.#config = isMap(config) ? config : new YAMLMap();
    this.#document.set("config", this.#config);
    for (const item of this.#config.items) item.key = new Scalar(this.#fullKey(String(item.key)));
  }

  /** Replaces what is at `path` by a value given as JSON text. A key that is set to `null` is removed. */
  set([key, ...steps]: ConfigPath, json: string): void {
    const name = this.#fullKey(key);
    if (!/^[^:]+:[^:]+$/.test(name))
      throw invalid(`The config key "${key}" is not of the form name or namespace:name.`);
    if (steps.length === 0 && json.trim() === "null") this.#config.delete(name);
    else this.#config.set(name, withValueAt(this.#config.get(name, true), steps, nodeOf(json), key));
  }

  /** The ciphertext of a key that is secret as a whole. */
  ciphertextOf(key: string): string | undefined {
    return this.#config.getIn([this.#fullKey(key), "secure"]) as string | undefined;
  }

  get holdsCiphertext(): boolean {
    let found = false;
    visit(this.#config, { Map: (_key, map) => void (found ||= map.items.length === 1 && map.has("secure")) });
    return found;
  }

  get encryption(): Encryption {
    const entries = ENCRYPTION_FIELDS.map((field) => [field, this.#document.get(field)]);
    return Object.fromEntries(entries.filter(([, value]) => typeof value === "string" && value !== "")) as Encryption;
  }

  set encryption(encryption: Encryption) {
    for (const field of ENCRYPTION_FIELDS) {
      const value = encryption[field];
      if (value === undefined) this.#document.delete(field);
      else this.#document.set(field, quoted(value));
    }
  }

  /** A list of ESC environments, or the definition of one. */
  get environment(): Json | undefined {
    const environment = this.#document.get("environment");
    return isMap(environment) || isSeq(environment) ? (environment.toJSON() as Json) : undefined;
  }

  /** As `pulumi config env add` does: later ones win. */
  addEnvironments(names: string[]): void {
    if (names.length === 0) return;
    const path = isMap(this.#document.get("environment")) ? ["environment", "imports"] : ["environment"];
    const existing = this.#document.getIn(path);
    const list = isSeq(existing) ? existing : new YAMLSeq();
    list.items = [...list.items.filter((item) => !names.includes(String(item))), ...names.map(quoted)];
    this.#document.setIn(path, list);
  }

  toString(): string {
    return this.#document
      .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
      .replaceAll(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
  }

  #fullKey(key: string): string {
    return key.includes(":") ? key.replace(/^([^:]+):config:/, "$1:") : `${this.#project}:${key}`;
  }
}

/** Reads `db.users[0]["first.name"]`, as `pulumi config set --path` does. */
export function parseConfigPath(text: string): ConfigPath {
  const steps = [...text.matchAll(/(?:^|\.)([^.[\]]+)|\.?\[(?:(\d+)|"((?:[^"\\]|\\.)*)")\]/gy)];
  const [key, ...rest] = steps.map(([, name, index, inQuotes = ""]) =>
    index === undefined ? (name ?? inQuotes.replaceAll('\\"', '"')) : Number(index),
  );
  if (typeof key === "string" && steps.map(([step]) => step).join("") === text) return [key, ...rest];
  throw invalid(`"${text}" in secretPaths is no path. Write it like db.password, users[0].key or tls["ca.crt"].`);
}

function parseStackFile(name: string, text: string): Document {
  const document: Document = parseDocument(text, VERBATIM);
  if (document.contents === null || (isScalar(document.contents) && !document.contents.value)) {
    document.contents = new YAMLMap();
  }
  try {
    if (document.errors[0]) throw document.errors[0];
    if (!isMap(document.contents)) throw new Error("it is not a map");
    const config = document.get("config");
    if (isSeq(config) || (typeof config === "string" && !/^(|~|null)$/.test(config)))
      throw new Error("its config is not a map");
    // This refuses aliases that are unknown, or that multiply without measure.
    JSON.stringify(document.toJS());
  } catch (error) {
    throw invalid(`${name} cannot be read: ${messageOf(error).replace(/\n.*/s, "")}.`);
  }
  // A key that is replaced must not take its anchor, or its aliases' values, with it.
  visit(document, { Alias: (_key, alias) => alias.resolve(document)?.clone() as Node });
  return document;
}

function withValueAt(node: unknown, [step, ...rest]: (string | number)[], value: Node, key: string): Node {
  if (step === undefined) return value;
  const container = node ?? (typeof step === "number" ? new YAMLSeq() : new YAMLMap());
  if (typeof step === "string" && isMap(container)) {
    container.set(quoted(step), withValueAt(container.get(step, true), rest, value, key));
  } else if (typeof step === "number" && isSeq(container) && step <= container.items.length) {
    container.items[step] = withValueAt(container.items[step], rest, value, key);
  } else {
    const needed = typeof step === "string" ? `a map to hold "${step}"` : `a list with room for item ${step}`;
    throw invalid(`A path in secretPaths does not fit the config value "${key}": it needs ${needed}.`);
  }
  return container;
}

/** From the text itself if it can be, since a long number would not survive JSON.parse. */
function nodeOf(json: string): Node {
  const { contents, errors } = parseDocument(json.trim(), VERBATIM);
  return contents && errors.length === 0 ? contents : nodeOf(JSON.stringify(JSON.parse(json)));
}

/** Unquoted, Pulumi would read `no` or `007` as something else. */
function quoted(text: string): Scalar {
  return Object.assign(new Scalar(text), { type: Scalar.QUOTE_DOUBLE });
}

function invalid(message: string): StackFailure {
  return new StackFailure("permanent", "ProjectInvalid", message);
}
