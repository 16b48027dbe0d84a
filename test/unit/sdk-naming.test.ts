import assert from "node:assert/strict";
import { describe, it } from "node:test";
import fc from "fast-check";
import { regionalName, type NameRule } from "../../sdk/naming/index.ts";

const LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const isSubdomain = (name: string) => name.split(".").every((label) => LABEL.test(label));
/** The rules as Kubernetes, Helm and S3 state them. */
const IS_VALID: Record<NameRule, (name: string) => boolean> = {
  "dns-1123-label": (name) => name.length <= 63 && LABEL.test(name),
  "dns-1123-subdomain": (name) => name.length <= 253 && isSubdomain(name),
  "dns-1035": (name) => name.length <= 63 && /^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name),
  "helm-release": (name) => name.length <= 53 && isSubdomain(name),
  "s3-bucket": (name) =>
    /^[a-z0-9][-.a-z0-9]{1,61}[a-z0-9]$/.test(name) &&
    !/^(xn--|sthree-|amzn-s3-demo-)|\.\.|^[\d.]+$|(-s3alias|--ol-s3|\.mrap|--x-s3|--table-s3|-an)$/.test(name),
};

const PIECES = ["a", "A", "b", "1", "-", ".", "", "xn--", "sthree", "amzn-s3-demo", "s3alias", "an", "0123456789"];
const part = fc.oneof(
  fc.array(fc.constantFrom(...PIECES), { maxLength: 3 }).map((pieces) => pieces.join("")),
  fc.stringMatching(/^[a-z0-9]{1,100}$/, { size: "medium" }),
  fc.string({ unit: "binary" }),
);
const optionalPart = fc.option(part, { nil: undefined });
const inputs = fc.tuple(part, optionalPart, optionalPart);
const options = fc.record({
  rule: fc.constantFrom(...(Object.keys(IS_VALID) as NameRule[])),
  maxLength: fc.option(fc.integer({ min: 12, max: 300 }), { nil: undefined }),
});

describe("regionalName", () => {
  it("gives the names that it always has", () => {
    const names = [
      regionalName("db", { customer: "acme", region: "eu-west-1" }),
      regionalName("db", { customer: "acme", region: "asia-southeast1" }),
      regionalName("db", { customer: "Acme", region: "eu-west-1" }),
      regionalName("db", { customer: "acme-labs", region: "eu-west-1" }),
      regionalName("db", { region: "eu-west-1" }),
      regionalName("db", { customer: "acme", region: "ap-southeast-1" }, { maxLength: 20 }),
      regionalName("3d", { customer: "acme", region: "eu" }, { rule: "dns-1035" }),
    ];
    assert.deepEqual(names, [
      "db-acme-eu-west-1",
      "db-acme-asia-southeast1",
      "db-acme-eu-west-1-1d5w2liq65",
      "db-acme-labs-eu-west-1-3ujmq1sr8i",
      "db-eu-west-1-33hqjxzc6k",
      "db-acme-a-4tbnrriebn",
      "x3d-acme-eu-5ley9ju6ty",
    ]);
  });

  it("is valid under its rule and within its length, whatever it is given", () => {
    const isValid = fc.property(inputs, options, ([base, customer, region], { rule, maxLength }) => {
      const name = regionalName(base, { customer, region }, { rule, maxLength });
      assert.ok(IS_VALID[rule](name) && name.length <= (maxLength ?? Infinity), name);
    });
    fc.assert(isValid, { numRuns: 10_000 });
  });

  it("starts with its parts when they fit", () => {
    const words = fc.stringMatching(/^[a-r][a-z0-9]{0,5}(-[a-z0-9]{1,6})?$/);
    fc.assert(
      fc.property(words, words, words, options, (base, customer, region, { rule }) =>
        regionalName(base, { customer, region }, { rule }).startsWith(`${base}-${customer}-${region}`),
      ),
    );
  });

  it("differs for every split and spelling of short parts, also when cut to the least", () => {
    const parts = [undefined, "", "a", "A", "b", "c", "a-b", "b-c", "a--b", "a.b", "a-", "-a", "1", "x", "x1", "é"];
    const all = parts
      .slice(1)
      .flatMap((base) => parts.flatMap((customer) => parts.map((region) => ({ base: base!, customer, region }))));
    for (const maxLength of [12, 63]) {
      const names = all.map(({ base, ...place }) => regionalName(base, place, { rule: "dns-1035", maxLength }));
      assert.equal(new Set(names).size, all.length);
    }
  });

  it("differs for any two inputs, also where one spells out the other's name", () => {
    const differs = fc.property(inputs, inputs, options, (first, second, chosen) => {
      const nameOf = ([base = "", customer, region]: (string | undefined)[]) =>
        regionalName(base, { customer, region }, chosen);
      const [base, customer, ...rest] = nameOf(first).split("-");
      for (const other of [second, [base, customer, rest.join("-")]])
        assert.equal(nameOf(first) === nameOf(other), JSON.stringify(first) === JSON.stringify(other));
    });
    fc.assert(differs, { numRuns: 5000 });
  });

  it("says what is wrong with its arguments", () => {
    assert.throws(
      () => regionalName("db", {}, { rule: "dns" as NameRule }),
      /no rule "dns". Use one of dns-1123-label/,
    );
    assert.throws(() => regionalName("db", {}, { maxLength: 11 }), /at least 12/);
    assert.throws(() => regionalName("db", { region: {} as string }), /inside apply\(\)/);
  });
});
