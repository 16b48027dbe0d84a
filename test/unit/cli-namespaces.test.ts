import assert from "node:assert/strict";
import { it } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { awaitScope, type WaitedFleet } from "../../cli/client/await-scope.ts";
import { statusLines } from "../../cli/output/summary.ts";
import { Progress, Scope, Status } from "../../proto/gen/stackfleet/v1/fleet.ts";

const removal = (state: string, message: string) => ({
  customer: "acme",
  cluster: "eu1",
  namespace: "shop",
  state,
  message,
});

function waitOn(state: string, namespace: ReturnType<typeof removal>) {
  const fleet: WaitedFleet = {
    getProgress: () => Promise.resolve(Progress.create({ state, namespaces: [namespace] })),
    listStacks: () => ReadableStream.from([]),
  };
  return awaitScope(fleet, Scope.create({ deletion: true }), {
    timeoutMs: 0,
    origin: "change",
    display: () => undefined,
  });
}

it("a wait that ends badly names the namespace, the cause and the way to give up", async () => {
  const giveUp = "To give up: stackfleet delete customer/acme --orphan";
  await assert.rejects(waitOn("failed", removal("Stalled", "Forbidden.")), {
    message: `namespace/shop of customer/acme on eu1 is Stalled: Forbidden.\n${giveUp}`,
  });
  await assert.rejects(waitOn("waiting", removal("Deleting", "It is terminating.")), {
    message: new RegExp(`1 namespace left to remove.\n.* is Deleting: It is terminating.\n${giveUp}$`),
  });
});

it("status lists a namespace that is being removed, though no stack is left", () => {
  const status = Status.create({ namespaces: [removal("Deleting", "It is terminating.")] });
  assert.deepEqual(statusLines(process.stdout, status, false).map(stripVTControlCharacters).slice(-2), [
    "Needs attention",
    "  namespace/shop of customer/acme on eu1  Deleting  It is terminating.",
  ]);
});
