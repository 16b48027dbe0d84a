import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { formatDuration } from "../../lib/model/duration.ts";
import type { DescriptionView } from "../../lib/model/views/description.ts";
import type { RunView } from "../../lib/model/views/objects.ts";
import { fleetLink, pathOf, rolloutLink } from "./address.ts";
import { readJson, useLoaded } from "./api.ts";
import { useLive } from "./live.ts";
import { Log } from "./log.tsx";
import { Badge, Failure, lookOf, Page, Table, Text, Time, type Column } from "./parts.tsx";

const FINDINGS_SHOWN = 5;

type Row<List extends "config" | "conditions" | "resources"> = Column<DescriptionView[List][number]>[];

const RUNS: Column<RunView>[] = [
  ["Started", ({ startedAt }) => <Time at={startedAt} />],
  ["Operation", ({ operation }) => <Text of={operation} />],
  ["Result", ({ result }) => <Badge state={{ succeeded: "Succeeded", failed: "Failed" }[result] ?? "Running"} />],
  ["Took", ({ startedAt, finishedAt }) => finishedAt && formatDuration(Date.parse(finishedAt) - Date.parse(startedAt))],
  ["Changes", (run) => <Text of={run.reason ?? changesOf(run)} />],
  ["Commit", ({ commit }) => <Text of={commit?.slice(0, 12)} />],
];
const OUTPUTS: Column<[string, unknown]>[] = [
  ["Name", ([name]) => <Text of={name} />],
  ["Value", ([, value]) => <Value of={value} />],
];
const CONFIG: Row<"config"> = [
  ["Key", ({ key }) => <Text of={key} />],
  ["Value", ({ value }) => <Value of={value} />],
  ["From", ({ origin }) => <Text of={origin} />],
];
const CONDITIONS: Row<"conditions"> = [
  ["Condition", ({ type }) => type],
  ["Status", ({ status }) => status],
  ["Message", ({ message }) => <Text of={message} />],
];
const RESOURCES: Row<"resources"> = [
  ["Type", ({ type }) => <Text of={type} />],
  ["Name", ({ name }) => <Text of={name} />],
  ["Object", ({ object }) => <Text of={object} />],
];

export function StackPage({ id }: { id: string }): VNode {
  // Until the stack's place is known, the cheapest stream says whether the hub is there.
  const [place, setPlace] = useState<{ set: string; region: string; customer: string | null }>();
  const live = useLive([place ? "stacks" : "clusters"], place);
  const { value: stack, error } = useLoaded(
    (signal) => readJson<DescriptionView>(pathOf("stacks", id), signal),
    live.stackChanges,
  );
  useEffect(() => setPlace(stack && { set: stack.set, region: stack.region, customer: stack.customer }), [stack?.uid]);
  const run = stack?.lastRun;
  return (
    <Page title={id} live={live}>
      <Failure of={live.link.state === "live" ? error : undefined} />
      {stack && (
        <>
          <Summary stack={stack} />
          <h2>Log</h2>
          {run ? (
            <Log key={run.id} id={id} version={`${live.connections} ${stack.connected}`} />
          ) : (
            <p class="faint">It has not run yet.</p>
          )}
          <h2>Outputs</h2>
          <Table
            rows={Object.entries(stack.outputs ?? {})}
            columns={OUTPUTS}
            none='None to show. "stackfleet outputs" also gives large ones.'
          />
          <h2>History</h2>
          <Failure of={stack.gap ?? undefined} />
          <Table rows={stack.runs} columns={RUNS} none="No runs are known." />
          <h2>Config</h2>
          <Table rows={stack.config} columns={CONFIG} none="None." />
          <h2>Conditions</h2>
          <Table rows={stack.conditions} columns={CONDITIONS} none="None." />
          <h2>Resources</h2>
          <Table rows={stack.resources} columns={RESOURCES} none="None are known." />
          {stack.moreResources > 0 && <p class="faint">And {stack.moreResources} more.</p>}
        </>
      )}
    </Page>
  );
}

function Summary({ stack }: { stack: DescriptionView }): VNode {
  const { phase, reason, message, since, next, set, cluster, appliedRevision, desiredRevision, pinnedRevision } = stack;
  const revisions = [
    appliedRevision === null ? "none applied" : `${appliedRevision} applied`,
    desiredRevision !== null && desiredRevision !== appliedRevision && `${desiredRevision} wanted`,
    pinnedRevision !== null && `pinned at ${pinnedRevision}`,
  ];
  const facts: [string, ComponentChildren][] = [
    ["Revision", !stack.readOnly && <a href={rolloutLink({ set })}>{revisions.filter(Boolean).join(", ")}</a>],
    ["Cluster", cluster && <a href={fleetLink({ cluster })}>{cluster}</a>],
    ["Placement", <Text of={stack.placement} />],
    ["Source", stack.source && <Text of={stack.source} />],
    ["Last report", stack.reportedAt && <Time at={stack.reportedAt} />],
  ];
  return (
    <section class="card" aria-label="Summary">
      <p>
        <Badge state={phase} /> <strong>{reason}</strong> <Time at={since} />
      </p>
      {message && (
        <p>
          <Text of={message} />
        </p>
      )}
      {stack.drift?.findings.slice(0, FINDINGS_SHOWN).map(({ object, field, change, manager, since }) => (
        <p>
          <Badge state="Drifted" />{" "}
          <Text of={[object, field, change, manager && `by ${manager}`].filter(Boolean).join(" ")} />{" "}
          <Time at={since} />
        </p>
      ))}
      <dl>
        {facts.map(
          ([name, value]) =>
            value && (
              <>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </>
            ),
        )}
      </dl>
      <div class={`notice ${lookOf(phase)[0]}`}>
        <Text of={next.text} />
        {next.commands.map((command) => (
          <code>
            <Text of={command} />
          </code>
        ))}
      </div>
    </section>
  );
}

function Value({ of }: { of: unknown }): VNode {
  return (
    <code>
      <Text of={typeof of === "string" ? of : JSON.stringify(of, null, 2)} />
    </code>
  );
}

function changesOf({ changes }: RunView): string {
  const counts = Object.entries(changes ?? {}).filter(([, count]) => count > 0);
  return counts.map(([kind, count]) => `${count} ${kind}`).join(", ");
}
