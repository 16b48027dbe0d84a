import type { Reason } from "../../lib/model/report.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { Diagnostic } from "./events.ts";
import { describeLocks, locksIn } from "./locks.ts";
import { parseUrn } from "./resources.ts";

const UNHANDLED = /^Running program '.*' failed with an unhandled exception:\s*/;
/** What the engine adds after the error that matters. */
const SUMMARY = /^(update|destroy|preview|refresh) (failed|canceled)$|^one or more errors occurred$/;
const FOUND_ON_PATH = /^.*warning: using \S+ from \$PATH at .*\n?/gm;
/** Each warning is shown among the progress lines, and again under "Diagnostics". */
const VERSION_PROGRESS = /^.*\S +warning: resource plugin \S+ is expected to have version .*\n?/gm;
const MAX_DIAGNOSTIC_CHARACTERS = 16 * 1024;
const MAX_QUOTED_CHARACTERS = 4000;
const FOREIGN_FRAME = /^ +at (.*(node_modules\/|\/agent\/host\/|node:|<anonymous>\)?$).*)\n?/gm;
const NETWORK_FAULT =
  /connection (refused|reset by peer)|i\/o timeout|no such host|TLS handshake timeout|network is unreachable|cluster is unreachable|no route to host/i;
const ACCOUNT_FORBIDDEN = /is forbidden: User "system:serviceaccount:([^:"]+):([^:"]+)" cannot /;
const CLOUD_CONFLICT = /\[409\] Conflict: Another update is currently in progress/;

export interface FailedCommand {
  /** Null if a signal ended it. */
  exitCode: number | null;
  /** From the event log, if the command has one. */
  errors: Diagnostic[];
  /** The end of what the CLI printed. */
  output: string;
  /** Left out of the paths in a message. */
  sourceDir: string;
  /** Applied before a message is cut, which could leave half a secret. */
  redact: (text: string) => string;
}

/** Says why an operation failed, with the program's own error first, and whether trying again is likely to help. */
export function explainFailure(reason: Reason, command: FailedCommand): StackFailure {
  const { exitCode, errors, output, sourceDir, redact } = command;
  if (exitCode === null) {
    return new StackFailure("passing", "Interrupted", "The Pulumi CLI was killed, perhaps for lack of memory.");
  }
  const locks = locksIn(output);
  if (locks.length > 0) return new StackFailure("passing", "StackLocked", describeLocks(locks));

  const telling = errors.filter(({ message }) => !SUMMARY.test(message.trim()));
  const thrown = telling.filter(({ message }) => UNHANDLED.test(message));
  const messages = new Set([...thrown, ...telling].map((error) => describe(error, redact)));
  const message = ([...messages].join("\n") || cliError(output)).replaceAll(`${sourceDir}/`, "");
  if (CLOUD_CONFLICT.test(message)) return new StackFailure("passing", "StackLocked", message);
  // What a program throws is its own error, whatever it says.
  const kind = thrown.length === 0 && NETWORK_FAULT.test(message) ? "passing" : "own";
  return new StackFailure(kind, reason, message + adviceOnRights(message));
}

/** A new agent's account may deploy nothing, so this is many a first stack's failure. */
function adviceOnRights(message: string): string {
  const [, namespace, account] = ACCOUNT_FORBIDDEN.exec(message) ?? [];
  if (namespace === undefined || account === undefined) return "";
  return `\nBind a role that allows this to the ServiceAccount ${namespace}/${account}, or give the stack another serviceAccountName.`;
}

/** The error with which the CLI ended, or failing that its last lines. */
export function cliError(output: string): string {
  // A backend's URL may hold a password.
  const text = withoutPluginNoise(output)
    .replaceAll(/\/\/[^/\s]*:[^/\s]*@/g, "//")
    .trim();
  const [, error] = /^error: (.*)/ms.exec(text) ?? [];
  const lines = text.split("\n");
  // The first line of a long output may have been cut, in the middle of a secret.
  const lastLines = lines.slice(output.length > MAX_QUOTED_CHARACTERS ? 1 : 0).slice(-10);
  return error ?? `Pulumi ended without saying why.\n${lastLines.join("\n")}`.trim();
}

export function withoutPluginNoise(output: string): string {
  return output.replaceAll(FOUND_ON_PATH, "").replaceAll(VERSION_PROGRESS, "");
}

function describe({ message, urn = "" }: Diagnostic, redact: FailedCommand["redact"]): string {
  const text = redact(message.replace(UNHANDLED, "").replace(/^an unhandled error occurred: /, ""))
    .slice(0, MAX_DIAGNOSTIC_CHARACTERS)
    .replaceAll(FOREIGN_FRAME, "")
    .trim();
  const { type, name } = parseUrn(urn);
  return type === "" || type === "pulumi:pulumi:Stack" ? text : `${type} ${name}: ${text}`;
}
