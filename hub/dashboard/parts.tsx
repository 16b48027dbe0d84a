// What every page is made of.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../lib/model/text.ts";
import type { Live } from "./live.ts";

type Tone = "good" | "busy" | "warn" | "bad" | "quiet";

/** Each phase has a mark of its own, so that colour is never the only sign. */
const LOOKS: Record<string, [Tone, mark: string]> = {
  Ready: ["good", "✓"],
  Running: ["busy", "►"],
  Waiting: ["quiet", "…"],
  Retrying: ["warn", "↻"],
  Stalled: ["bad", "✕"],
  Deleting: ["warn", "−"],
  Retired: ["quiet", "○"],
  Unknown: ["warn", "?"],
  Drifted: ["warn", "≠"],
  Succeeded: ["good", "✓"],
  Progressing: ["busy", "►"],
  Soaking: ["busy", "◔"],
  AwaitingApproval: ["warn", "!"],
  Paused: ["warn", "‖"],
  Failed: ["bad", "✕"],
  RolledBack: ["warn", "↺"],
  Connected: ["good", "✓"],
  Silent: ["bad", "✕"],
};

export function lookOf(state: string): [Tone, mark: string] {
  return LOOKS[state] ?? ["quiet", "○"];
}

export function Badge({ state }: { state: string }): VNode {
  const [tone, mark] = lookOf(state);
  return (
    <span class={`badge ${tone}`}>
      <span aria-hidden="true">{mark}</span> {state}
    </span>
  );
}

/** Words of a program, a cluster or a person. */
export function Text({ of }: { of: string | null | undefined }): VNode {
  return <span class="text">{printable(of ?? "")}</span>;
}

const UNITS = Object.entries({ day: 86_400, hour: 3600, minute: 60, second: 1 });
const RELATIVE = new Intl.RelativeTimeFormat("en");

export function Time({ at }: { at: string | null }): VNode | null {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), 5000);
    return () => clearInterval(timer);
  }, []);
  if (at === null) return null;
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, each]) => Math.abs(seconds) >= each) ?? ["second", 1];
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {RELATIVE.format(Math.trunc(seconds / length), unit as Intl.RelativeTimeFormatUnit)}
    </time>
  );
}

export function Page({ title, live, children }: { title: string; live: Live; children: ComponentChildren }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${printable(title)} · stackfleet`;
    heading.current?.focus();
  }, [title]);
  const { link } = live;
  return (
    <main>
      <div class="title">
        <h1 ref={heading} tabIndex={-1}>
          {printable(title)}
        </h1>
        <span role="status" class={`link ${link.state}`}>
          {{ connecting: "Connecting…", live: "Live", lost: "Not live" }[link.state]}
        </span>
      </div>
      {link.state === "lost" && (
        <p role="alert" class="notice bad">
          No contact with the hub since {link.since.toLocaleTimeString()}. What is shown may be out of date. Trying
          again. <Text of={link.cause} />
        </p>
      )}
      {children}
    </main>
  );
}

export function Failure({ of }: { of: string | undefined }): VNode | null {
  return of === undefined ? null : (
    <p role="alert" class="notice bad">
      <Text of={of} />
    </p>
  );
}

export type Column<T> = [heading: string, cell: (row: T) => ComponentChildren];

export function Table<T>({ rows, columns, none }: { rows: T[]; columns: Column<T>[]; none: string }): VNode {
  if (rows.length === 0) return <p class="faint">{none}</p>;
  return (
    <table class="list">
      <thead>
        <tr>
          {columns.map(([heading]) => (
            <th scope="col">{heading}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {columns.map(([, cell]) => (
              <td>{cell(row)}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
