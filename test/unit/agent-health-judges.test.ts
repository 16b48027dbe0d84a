import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { CheckJudge, type Outcome } from "../../agent/watch/check-judge.ts";
import { Slots } from "../../agent/watch/slots.ts";
import { WorkloadJudge, type Sighting } from "../../agent/watch/workload-judge.ts";

describe("a workload with a grace of 10", () => {
  // Each step is TIME:SIGHTING=VERDICT.
  const stories = {
    "rolls out for as long as it takes": "0:down=checking 99:progressing=checking 100:ready=healthy",
    "fails once the failure has lasted": "0:failing=checking 9:failing=checking 10:failing=unhealthy",
    "gets a new grace after a blip": "0:ready=healthy 1:failing=healthy 9:ready=healthy 12:failing=healthy",
    "may scale up slowly": "0:ready=healthy 1:progressing=healthy 999:progressing=healthy",
    "holds the gate while it has no pod": "0:ready=healthy 1:down=healthy 11:down=checking 99:progressing=healthy",
    "recovers only by being ready": "0:gone=unhealthy 1:progressing=unhealthy 30:unseen=unhealthy 31:ready=healthy",
    "is not blamed for the API server": "0:ready=healthy 1:unseen=healthy 999:unseen=checking 1000:progressing=healthy",
    "is not taken to have failed while unseen": "0:failing=checking 5:unseen=checking 20:failing=checking",
  };
  for (const [name, story] of Object.entries(stories)) {
    it(name, () => {
      const judge = new WorkloadJudge("Deployment shop/web", 10, false);
      for (const step of story.split(" ")) {
        const [time, state, expected] = step.split(/[:=]/);
        judge.see({ state, cause: "some cause" } as Sighting, Number(time));
        assert.equal(judge.verdict.state, expected, step);
      }
    });
  }
});

describe("a check", () => {
  const stories: [string, number | undefined, string][] = [
    ["fails at the third failure", undefined, "failed=checking failed=checking failed=unhealthy passed=healthy"],
    ["may take 18 tries to come up", undefined, `${"absent=checking ".repeat(17)}absent=unhealthy`],
    ["comes up only once", undefined, "passed=healthy absent=healthy absent=healthy absent=unhealthy"],
    ["keeps to a threshold that is given", 2, "absent=checking absent=unhealthy unknown=unhealthy"],
    ["counts from its last pass", 2, "passed=healthy failed=healthy passed=healthy failed=healthy"],
    ["stops passing with no data", 2, "passed=healthy unknown=healthy unknown=checking unknown=checking"],
    ["is not saved by gaps in the data", 2, "failed=checking unknown=checking failed=unhealthy"],
  ];
  for (const [name, threshold, story] of stories) {
    it(name, () => {
      const judge = new CheckJudge(threshold);
      for (const [index, step] of story.split(" ").entries()) {
        const [result, expected] = step.split("=");
        judge.see({ result, message: "some cause" } as Outcome);
        assert.equal(judge.verdict.state, expected, `try ${index + 1}`);
      }
    });
  }
});

it("slots bound the tasks under way, and outlast those that fail", async () => {
  const slots = new Slots(2);
  let [running, most] = [0, 0];
  const task = async () => {
    most = Math.max(most, ++running);
    await new Promise(setImmediate);
    running--;
    throw new Error("failed");
  };
  for (let round = 0; round < 2; round++) await Promise.allSettled(Array.from({ length: 5 }, () => slots.run(task)));
  assert.equal(most, 2);
});
