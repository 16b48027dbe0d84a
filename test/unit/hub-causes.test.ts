import assert from "node:assert/strict";
import { it } from "node:test";
import { causeOf } from "../../hub/plan/cause.ts";
import type { Stack } from "../../hub/plan/stack.ts";

const causeFor = (customer: string, message: string) =>
  causeOf({
    ...{ uid: customer, id: `shop/${customer}/eu`, set: "shop", setBorn: 1, customer, region: "eu", cluster: "eu1" },
    ...{ born: 1, touchedIn: 1, lifecycle: "active", slots: {}, deployed: true },
    obstacle: { reason: "UpdateFailed", message },
  } satisfies Stack);

const ALIKE = [
  ["Deployment acme/shop-acme-eu is not ready", "Deployment bolt-inc/shop-bolt-inc-eu is not ready"],
  ["pod shop-7d9f8b6c5-xkzvw: ImagePullBackOff", "pod shop-bcdfbcdfb-q2w4r: ImagePullBackOff"],
  ["bucket logs-beef exists", "bucket logs-0a1f exists"],
  ["dial tcp 10.0.0.7:5432: refused", "dial tcp 10.4.250.19:5432: refused"],
  ["gave up at 2026-01-01T10:00:00Z after 31s", "gave up at 2026-02-03T11:22:33Z after 2m4s"],
] as const;
const DIFFERENT = [
  ["pod shop-1: ImagePullBackOff", "pod shop-1: CrashLoopBackOff"],
  ["the API answered 403", "the API answered 503"],
  ['Secret "db" is missing', 'Secret "mail" is missing'],
] as const;

for (const [one, other] of ALIKE)
  it(`one cause: ${one}`, () => assert.equal(causeFor("acme", one), causeFor("bolt-inc", other)));
for (const [one, other] of DIFFERENT)
  it(`two causes: ${one}`, () => assert.notEqual(causeFor("acme", one), causeFor("acme", other)));
