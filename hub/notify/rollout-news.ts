import type { Notice } from "../../lib/model/notice.ts";
import { countOf } from "../../lib/model/text.ts";
import type { Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { rolloutView } from "../../proto/views/objects.ts";
import { currentViews, historyOf } from "../api/rollout-views.ts";
import { pastRolloutsKey, sets } from "../store/collections.ts";
import type { Told } from "../store/notices.ts";
import { readSituationOf } from "../store/situation.ts";
import type { Store } from "../store/store.ts";

type Memory = Told["rollouts"];

/** What has come to hold for each rollout since the last look, also for those that began and ended meanwhile. */
export async function rolloutNews(store: Store, before: Memory): Promise<{ notices: Notice[]; memory: Memory }> {
  const notices: Notice[] = [];
  const memory: Memory = {};
  for (const set of (await store.values(sets)).values()) {
    const key = pastRolloutsKey(set);
    const { lastId, facts } = (memory[key] = before[key] ?? { lastId: 0, facts: {} });
    const situation = await readSituationOf(store, set.name);
    if (!situation) continue;
    const current = await currentViews(store, situation);
    const newestId = current.at(-1)?.id ?? lastId;
    const isUsual = newestId === lastId && Object.keys(facts).length === current.length;
    const views = isUsual ? current : (await historyOf(store, situation)).reverse();
    for (const view of views.filter(({ id }) => id > lastId || id in facts)) {
      const fresh = factsOf(view).filter(([fact]) => !facts[view.id]?.includes(fact));
      notices.push(...fresh.map(([, notice]) => notice));
    }
    // From the same views as the notices, or a fact that came between two reads would be told twice.
    const open = views.filter(({ id, finishedAt }) => finishedAt === undefined || id === newestId);
    const entries = open.map((view) => [view.id, factsOf(view).map(([fact]) => fact)] as const);
    memory[key] = { lastId: newestId, facts: Object.fromEntries(entries) };
  }
  return { notices, memory };
}

function factsOf(rollout: Rollout): [fact: string, notice: Notice][] {
  const { set, id, revision, isUndo, state, waves, blockedBy, message, isOverBudget, finishedAt } = rollout;
  const subject = `The ${isUndo ? "undo" : "rollout"} of ${set}, revision ${revision},`;
  const fact = (type: Notice["type"], text: string, detail = ""): [string, Notice] => [
    type + detail,
    {
      type,
      text: `${subject} ${text}`.trim(),
      page: `#/rollouts/${encodeURIComponent(set)}?id=${id}`,
      data: rolloutView(rollout),
    },
  ];
  const sum = (field: "total" | "ready"): number => waves.reduce((total, wave) => total + wave[field], 0);
  const facts = [fact("rollout.started", "has started.")];
  const gate = state === "AwaitingApproval" ? waves.find((wave) => wave.state === state) : undefined;
  if (gate) facts.push(fact("rollout.approval", `needs approval. ${blockedBy ?? ""}`, `/${gate.name}`));
  if (isOverBudget || state === "Failed")
    facts.push(fact("rollout.failed", `has failed. ${blockedBy ?? message ?? ""}`));
  if (finishedAt !== undefined && state !== "Failed") {
    const outcome = `${state}, with ${sum("ready")} of ${countOf(sum("total"), "stack")} ready`;
    facts.push(fact("rollout.finished", `has ended: ${outcome}. ${message ?? ""}`));
  }
  return facts;
}
