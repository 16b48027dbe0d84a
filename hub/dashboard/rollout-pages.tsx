import type { VNode } from "preact";
import { formatDuration } from "../../lib/model/duration.ts";
import type { RolloutView } from "../../lib/model/views/objects.ts";
import { fleetLink, pathOf, rolloutLink } from "./address.ts";
import { readJson, useLoaded } from "./api.ts";
import { useLive } from "./live.ts";
import { Orders } from "./orders.tsx";
import { Badge, Failure, lookOf, Page, Table, Text, Time, type Column } from "./parts.tsx";

export function titleOf({ revision, isUndo, customers, regions }: RolloutView): string {
  const scope = (word: string, names: string[]): string => (names.length > 0 ? ` ${word} ${names.join(", ")}` : "");
  return `${isUndo ? "undo of " : ""}revision ${revision}${scope("for", customers)}${scope("in", regions)}`;
}

const COLUMNS: Column<RolloutView>[] = [
  ["Rollout", (rollout) => <a href={rolloutLink(rollout)}>{`${rollout.set} ${titleOf(rollout)}`}</a>],
  ["State", ({ state }) => <Badge state={state} />],
  ["Ready", ({ waves }) => `${sumOf(waves, "ready")}/${sumOf(waves, "total")}`],
  ["Started", ({ startedAt }) => <Time at={startedAt} />],
  ["Note", ({ blockedBy, message }) => <Text of={blockedBy ?? message} />],
];

function sumOf(waves: RolloutView["waves"], field: "ready" | "total"): number {
  return waves.reduce((sum, wave) => sum + wave[field], 0);
}

export function RolloutsPage(): VNode {
  const live = useLive(["rollouts"]);
  const rows = live.rollouts?.toSorted((a, b) => Number(a.finishedAt !== null) - Number(b.finishedAt !== null));
  return (
    <Page title="Rollouts" live={live}>
      {rows && <Table rows={rows} columns={COLUMNS} none="There has been none." />}
    </Page>
  );
}

/** With no `id`, it follows the set's newest. */
export function RolloutPage({ set, id }: { set: string; id: number | undefined }): VNode {
  const live = useLive(["rollouts"], { set });
  const current = live.rollouts ?? [];
  const version = JSON.stringify([live.connections, current.map((each) => [each.id, each.state])]);
  const past = useLoaded((signal) => readJson<RolloutView[]>(`${pathOf("rollouts", set)}/history`, signal), version);
  const byId = new Map([...(past.value ?? []), ...current].map((each) => [each.id, each]));
  const all = [...byId.values()].sort((a, b) => b.id - a.id);
  const rollout = id === undefined ? all[0] : byId.get(id);
  return (
    <Page title={`Rollouts of ${set}`} live={live}>
      <Failure of={live.link.state === "live" ? past.error : undefined} />
      {!rollout && past.value && id !== undefined && <Failure of={`Its history has no rollout ${id}.`} />}
      {rollout && (
        <section class="card" aria-labelledby="rollout">
          <h2 id="rollout">
            Rollout {rollout.id}: {titleOf(rollout)} <Badge state={rollout.state} />
          </h2>
          <div class={`blocker notice ${lookOf(rollout.state)[0]}`}>
            <p>
              <Text of={sentenceOf(rollout)} />{" "}
              {rollout.undoneBy !== null && <a href={rolloutLink({ set, id: rollout.undoneBy })}>See its undo.</a>}
            </p>
            <Orders
              key={rollout.id}
              rollout={rollout}
              mayUndo={rollout === all.find(({ isUndo }) => !isUndo) && rollout.undoneBy === null}
              isLive={live.link.state === "live"}
            />
          </div>
          <Timeline rollout={rollout} />
        </section>
      )}
      <h2>History</h2>
      {past.value && <Table rows={all} columns={COLUMNS} none="It has had no rollout." />}
    </Page>
  );
}

function sentenceOf({ blockedBy, message, secondsLeft, queuedRevision, finishedAt }: RolloutView): string {
  const sentences = [
    blockedBy,
    message,
    secondsLeft && `About ${formatDuration(secondsLeft * 1000)} of runs and soaks left.`,
    queuedRevision && `Revision ${queuedRevision} is queued.`,
  ];
  return sentences.filter(Boolean).join(" ") || (finishedAt === null ? "It is under way." : "It has ended.");
}

const SHARES = { ready: "good", running: "busy", failed: "bad", deferred: "warn" } as const;

function Timeline({ rollout: { set, commit, waves, events, finishedAt } }: { rollout: RolloutView }): VNode {
  return (
    <>
      <ol class="waves" aria-label="Waves">
        {waves.map((wave) => {
          const shares = Object.entries(SHARES).map(([kind, tone]) => ({
            kind,
            tone,
            count: wave[kind as keyof typeof SHARES],
          }));
          const others = shares.slice(1).filter(({ count }) => count > 0);
          return (
            <li class={lookOf(wave.state)[0]}>
              <h3>{wave.name}</h3>
              <Badge state={wave.state} />
              <div class="bar" aria-hidden="true">
                {shares.map(
                  ({ tone, count }) =>
                    count > 0 && <i class={tone} style={{ width: `${(100 * count) / wave.total}%` }} />,
                )}
              </div>
              <p>
                {[`${wave.ready}/${wave.total} ready`, ...others.map(({ kind, count }) => `${count} ${kind}`)].join(
                  ", ",
                )}
                <Text of={wave.approvedBy && `, approved by ${wave.approvedBy}`} />
                {wave.soakEndsAt !== null && ", soak ends "}
                <Time at={wave.soakEndsAt} />
              </p>
            </li>
          );
        })}
      </ol>
      <ol class="events" aria-label="Events">
        {events.map(({ at, action, by, wave }) => (
          <li>
            <Time at={at} /> <Text of={`${wave === null ? "" : `wave ${wave} `}${action} by ${by}`} />
          </li>
        ))}
        {finishedAt !== null && (
          <li>
            <Time at={finishedAt} /> ended
          </li>
        )}
      </ol>
      <p>
        <a href={fleetLink({ set, colour: "revision" })}>Its stacks by revision</a>{" "}
        <span class="faint">
          <Text of={commit && `Commit ${commit}`} />
        </span>
      </p>
    </>
  );
}
