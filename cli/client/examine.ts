// What `doctor` does.
import { statSync } from "node:fs";
import { FleetError } from "../../lib/model/errors.ts";
import { countOf } from "../../lib/model/text.ts";
import { clientConfigPath } from "../../lib/platform/client-config.ts";
import { version } from "../../lib/platform/installation.ts";
import type { Check } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { DoctorFlags } from "../doctor.ts";
import { isDataFormat, printData } from "../output/data.ts";
import { formatTable, heading, type Cell } from "../output/table.ts";
import { writeLines, type Colour } from "../output/terminal.ts";
import { AGENT_CALL_TIMEOUT_MS, withHub } from "./hub.ts";

const COLOURS: Record<string, Colour> = { ok: "green", warn: "yellow", fail: "red" };

export async function examine({ context, output }: DoctorFlags): Promise<void> {
  const diagnosis = await withHub(context, ({ fleet }) => fleet.diagnose({}, { timeoutMs: AGENT_CALL_TIMEOUT_MS }));
  const checks = [...checkCli(diagnosis.hubVersion), ...diagnosis.checks];
  if (isDataFormat(output)) await printData(output, checks);
  else {
    const rows = (output === "wide" ? checks : folded(checks)).map(({ subject, name, verdict, message }): Cell[] => [
      { text: verdict, colour: COLOURS[verdict] },
      subject,
      name,
      message,
    ]);
    await writeLines(formatTable(process.stdout, [heading("RESULT", "SUBJECT", "CHECK", "DETAIL"), ...rows]));
  }
  const failed = checks.filter(({ verdict }) => verdict === "fail").length;
  if (failed > 0) throw new FleetError("failed", `${countOf(failed, "check")} failed.`);
}

function checkCli(hubVersion: string): Check[] {
  const file = clientConfigPath();
  const check = (name: string, holds: boolean, found: string, fault: string): Check => ({
    subject: "cli",
    name,
    verdict: holds ? "ok" : "warn",
    message: holds ? found : fault,
  });
  const isPrivate = (statSync(file).mode & 0o077) === 0;
  return [
    check("version", hubVersion === version, version, `It is ${version} and the hub ${hubVersion}. Upgrade the older.`),
    check("config", isPrivate, file, `Others can read ${file}, which holds a token. Give it mode 600.`),
  ];
}

/** A check that passes for several clusters is one line, so that the rest stand out. */
function folded(checks: Check[]): Check[] {
  const groups = Map.groupBy(checks, (check) =>
    check.verdict === "ok" && check.subject.startsWith("cluster/") ? check.name : check,
  );
  return [...groups.values()].flatMap(([first, ...others]) => {
    if (!first || others.length === 0) return first ?? [];
    const message = others.every((other) => other.message === first.message) ? first.message : "-o wide lists each.";
    return { ...first, subject: `${others.length + 1} clusters`, message };
  });
}
