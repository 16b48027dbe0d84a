import assert from "node:assert/strict";
import { it } from "node:test";
import { fillNaming, namingProblems } from "../../lib/model/naming.ts";

const config = { id: 7, sly: "${stack}", list: ["a"], upper: "Acme" };
const values = {
  set: "shop",
  region: "eu",
  customer: { name: "acme", labels: {}, config },
  cluster: { name: "eu1", labels: {} },
};

it("naming fills the fleet's placeholders and leaves Pulumi's", () => {
  const naming = {
    namespace: "${customer.config.id}",
    pattern: "${name}-${customer}-${region}-${config.aws:region}-${hex(4)}${uuid}",
  };
  assert.deepEqual(namingProblems(naming, true), []);
  assert.deepEqual(fillNaming(naming, values), {
    value: { namespace: "7", pattern: "${name}-acme-eu-${config.aws:region}-${hex(4)}${uuid}" },
  });
});

for (const [naming, hasCustomer, message] of [
  [{ pattern: "${nmae}" }, true, /unknown placeholder \$\{nmae\}.*Pulumi's own work too, such as \$\{name\}/],
  [{ pattern: "${hex(0)}" }, true, /unknown placeholder/],
  [{ pattern: "${name}-${customer}" }, false, /no value in a set with "per: cluster"/],
  [{ namespace: "${name}" }, true, /unknown placeholder/],
  [{ namespace: "Team A" }, true, /"Team A" is no name for a namespace/],
] as const) {
  it(`naming refuses ${JSON.stringify(naming)}`, () => {
    const [problem, ...others] = namingProblems(naming, hasCustomer);
    assert.deepEqual([problem?.path, others], [["spec", "naming", ...Object.keys(naming)], []]);
    assert.match(problem!.message, message);
  });
}

for (const [naming, message] of [
  [{ pattern: "${name}-${customer.config.sly}" }, /cannot be part of a name/],
  [{ namespace: "${customer.config.list}" }, /cannot be part of a name/],
  [{ namespace: "${customer.config.upper}" }, /"Acme" is no name for a namespace/],
  [{ namespace: "${customer.config.absent}" }, /has no value/],
] as const) {
  it(`naming cannot be filled for ${JSON.stringify(naming)}`, () => {
    const { problems } = fillNaming(naming, values);
    assert.equal(problems?.length, 1);
    assert.match(problems[0]!.message, message);
  });
}
