import assert from "node:assert/strict";
import { it } from "node:test";
import { describeFigure, isMet, quantile, type Target } from "../bench/harness/figure.ts";

const figureWith = (target?: Target) => ({
  name: "A run",
  unit: "s",
  samples: [4, 1, 2],
  baseline: { name: "theirs", samples: [8, 4] },
  target,
});

it("a target is judged by the medians, and is met at its very bound", () => {
  const targets = [{ faster: 3 }, { faster: 3.1 }, { within: 0.34 }, { within: 0.33 }, { atMost: 2 }, { atMost: 1.9 }];
  assert.deepEqual(
    [...targets, undefined].map((target) => isMet(figureWith(target))),
    [true, false, true, false, true, false, undefined],
  );
});

it("a figure is printed with its baseline, its ratio at best and at worst, and a miss", () => {
  assert.deepEqual(describeFigure(figureWith({ faster: 8 })).split("\n"), [
    "A run",
    "  stackfleet  2 s (1 to 4, 3 samples)",
    "  baseline    6 s (4 to 8, 2 samples): theirs",
    "  ratio       3 times faster (1 to 8)",
    "  target      8 times faster: MISSED",
  ]);
});

it("a quantile lies between its neighbours, and none comes of no samples", () => {
  assert.equal(quantile([10, 0, 2], 0.75), 6);
  assert.throws(() => quantile([], 0.5), /no samples/);
});
