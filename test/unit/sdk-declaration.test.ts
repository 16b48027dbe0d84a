import assert from "node:assert/strict";
import { it } from "node:test";
import { forEachRegion, type Region, type RegionsOptions } from "../../sdk/index.ts";

const us = { kubeconfig: "us.yaml" };
const cases: [what: string, regions: Record<string, Region>, options: object, message: RegExp][] = [
  ["a home that is not among the regions", { us }, { home: "eu" }, /home "eu" is not among the regions \(us\)/],
  ["a home that every object has", { us }, { home: "constructor" }, /is not among the regions/],
  ["no home", { us }, {}, /`home` is missing/],
  ["no regions", {}, { home: null }, /there are no regions/],
  ["an id with a dollar", { a$b: us }, { home: null }, /"a\$b" is not a region id/],
  ["an id with colons", { "a::b": us }, { home: null }, /"a::b" is not a region id/],
  ["an empty id", { "": us }, { home: null }, /"" is not a region id/],
  ["a bad former id", { us: { ...us, aliases: ["a b"] } }, { home: null }, /"a b" is not a region id/],
  ["a former id that is in use", { us, eu: { ...us, aliases: ["us"] } }, { home: null }, /"us" is claimed twice/],
  ["an empty prefix", { us: { ...us, formerPrefix: "" } }, { home: null }, /formerPrefix is empty/],
  ["one prefix twice", { a: { formerPrefix: "p" }, b: { formerPrefix: "p" } }, { home: null }, /same formerPrefix/],
  ["an unset kubeconfig", { us: { kubeconfig: undefined } }, { home: "us" }, /"us" has no kubeconfig/],
  ["an empty kubeconfig", { us: { kubeconfig: "" } }, { home: "us" }, /"us" has no kubeconfig/],
  ["an unset kubeconfig beside a context", { us: { kubeconfig: undefined, context: "a" } }, { home: "us" }, /is empty/],
  ["a region with nothing", { us: {} }, { home: "us" }, /"us" has no kubeconfig, context or providers/],
  ["a misspelt field", { us: { ...us, alias: ["a"] } as Region }, { home: null }, /unknown field "alias"/],
];

for (const [what, regions, options, message] of cases) {
  it(`forEachRegion refuses ${what}`, () => {
    assert.throws(() => forEachRegion(regions, options as RegionsOptions, () => assert.fail("It ran.")), message);
  });
}
