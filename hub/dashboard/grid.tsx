// Customers by regions. Only the rows in view are in the page, so its cost does not grow with the fleet.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { sortedBy } from "../../lib/model/order.ts";
import { stackLink } from "./address.ts";
import type { Layout } from "./grid-layout.ts";
import type { StackBrief } from "./live.ts";
import { lookOf } from "./parts.tsx";

const ROW_PX = 36;
/** Beyond each edge, so that the keyboard always has a next row to move to. */
const SPARE_ROWS = 8;

export function Grid({ layout, isByRevision }: { layout: Layout; isByRevision: boolean }): VNode {
  const { rows, regions, revisions } = layout;
  const frame = useRef<HTMLDivElement>(null);
  const [topRow, setTopRow] = useState(0);
  const follow = (): void => setTopRow(Math.floor((frame.current?.scrollTop ?? 0) / ROW_PX));
  useLayoutEffect(follow, [rows.length]);
  // No frame is taller than the screen, whatever becomes of the window.
  const length = Math.ceil(Math.max(screen.height, innerHeight) / ROW_PX) + 2 * SPARE_ROWS;
  const first = Math.max(0, Math.min(topRow - SPARE_ROWS, rows.length - length));
  const drawn = rows.slice(first, first + length);
  const gap = (count: number): VNode | false =>
    count > 0 && <tr aria-hidden="true" style={{ height: `${count * ROW_PX}px` }} />;
  return (
    <div
      class="grid"
      ref={frame}
      role="region"
      aria-label="Stacks"
      tabIndex={0}
      onScroll={follow}
      onKeyDown={moveFocus}
    >
      <table aria-rowcount={rows.length + 1}>
        <thead>
          <tr aria-rowindex={1}>
            <th scope="col">Customer</th>
            {regions.map(({ name, stacks, ready }) => (
              <th scope="col">
                {name}{" "}
                <small>
                  {ready}/{stacks} Ready
                </small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {gap(first)}
          {drawn.map(({ title, stacks }, index) => (
            <tr key={title} aria-rowindex={first + index + 2} style={{ height: `${ROW_PX}px` }}>
              <th scope="row" title={title}>
                {title}
              </th>
              {regions.map(({ name }) => (
                <td key={name}>
                  {sortedBy(
                    stacks.filter(({ region }) => region === name),
                    ({ id }) => id,
                  ).map((stack) => (
                    <Chip
                      key={stack.uid}
                      stack={stack}
                      revisions={isByRevision ? revisions.get(stack.set) : undefined}
                    />
                  ))}
                </td>
              ))}
            </tr>
          ))}
          {gap(rows.length - first - drawn.length)}
        </tbody>
      </table>
    </div>
  );
}

/** It is coloured by its place among `revisions`, if those are given. */
function Chip({ stack, revisions }: { stack: StackBrief; revisions: number[] | undefined }): VNode {
  const { id, phase, reason, appliedRevision, drifted } = stack;
  const [tone, mark] = lookOf(phase);
  const age = appliedRevision === null ? "quiet" : `age-${Math.min(2, revisions?.indexOf(appliedRevision) ?? 0)}`;
  const facts = [phase, reason, appliedRevision !== null && `revision ${appliedRevision}`, drifted && "drifted"];
  const label = `${id}: ${facts.filter(Boolean).join(", ")}`;
  return (
    <a
      class={`badge ${revisions ? age : drifted && tone === "good" ? "warn" : tone}`}
      href={stackLink(id)}
      title={label}
    >
      <span role="img" aria-label={phase}>
        {mark}
      </span>{" "}
      {id.split("/")[0]}
      {appliedRevision !== null && <b> r{appliedRevision}</b>}
      {drifted && " ≠"}
    </a>
  );
}

function moveFocus(event: KeyboardEvent): void {
  const frame = event.currentTarget as HTMLElement;
  const from = event.target as HTMLElement;
  if (event.altKey || event.metaKey) return;
  // These scroll the focused row out of the page, and its focus would go with it.
  if (/^(Page|Home|End)/.test(event.key)) frame.focus({ preventScroll: true });
  if (!event.key.startsWith("Arrow")) return;
  event.preventDefault();
  const links = [...frame.querySelectorAll("a")];
  const step = event.key === "ArrowDown" || event.key === "ArrowRight" ? 1 : -1;
  const top = frame.getBoundingClientRect().top + ROW_PX;
  if (from === frame) return links.find((link) => link.getBoundingClientRect().top >= top)?.focus();
  if (event.key === "ArrowLeft" || event.key === "ArrowRight")
    return links[links.indexOf(from as never) + step]?.focus();
  const row = from.closest("tr")?.[step > 0 ? "nextElementSibling" : "previousElementSibling"];
  const distance = (link: Element): number =>
    Math.abs(link.getBoundingClientRect().left - from.getBoundingClientRect().left);
  [...(row?.querySelectorAll("a") ?? [])].sort((a, b) => distance(a) - distance(b))[0]?.focus();
}
