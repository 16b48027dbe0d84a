import assert from "node:assert/strict";
import { describe, it } from "node:test";
import * as fc from "fast-check";
import { formatDuration, parseDurationMs } from "../../lib/model/duration.ts";
import { canonicalJson, digestOf, isSameJson, mergePatch, type JsonObject } from "../../lib/model/json.ts";
import { defaultPulumiStack, PULUMI_STACK } from "../../lib/model/names.ts";
import { formatPath } from "../../lib/model/problem.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import { checkProperty, textOf } from "../support/properties.ts";

describe("durations", () => {
  it("are read as Go reads them", () => {
    const cases = { "0": 0, "90s": 90_000, "1h30m": 5_400_000, "1.5h": 5_400_000, ".5s": 500, "1m5ms": 60_005 };
    for (const [text, ms] of Object.entries(cases)) assert.equal(parseDurationMs(text), ms, text);
    for (const unit of ["us", "\u00b5s", "\u03bcs"]) assert.equal(parseDurationMs(`1000${unit}`), 1);
  });

  it("need a unit, and nothing else", () => {
    for (const text of ["", "90", "s", "1d", "-1s", "1h 30m", "1H", "1s!", "1e3s", "2562048h", `${"9".repeat(400)}s`]) {
      assert.equal(parseDurationMs(text), undefined, text);
    }
  });

  it("are the sum of their terms", (t) => {
    const term = fc.tuple(fc.nat(10_000), fc.constantFrom(["ms", 1], ["s", 1000], ["m", 60_000], ["h", 3_600_000]));
    const property = fc.property(fc.array(term, { minLength: 1 }), (terms) => {
      const text = terms.map(([amount, [unit]]) => `${amount}${unit}`).join("");
      assert.equal(
        parseDurationMs(text),
        terms.reduce((sum, [amount, [, ms]]) => sum + amount * ms, 0),
      );
    });
    checkProperty(t, property);
  });

  it("are any text that has Go's form, and no other, and can be added to a date", (t) => {
    const property = fc.property(
      textOf(["0", "1", "99999", ".", "h", "m", "s", "n", "u", "-", " ", "d"], 6),
      (text) => {
        const ms = parseDurationMs(text);
        const hasForm = /^(0|((\d+\.?\d*|\.\d+)(h|m|[mun]?s))+)$/.test(text);
        if (ms === undefined) assert.ok(!hasForm || /\d{7}/.test(text));
        else assert.ok(hasForm && ms >= 0 && new Date(Date.UTC(2030, 0) + ms).getUTCFullYear() < 2400);
      },
    );
    checkProperty(t, property, 5000);
  });

  it("read back, once written, to within their smallest unit", (t) => {
    assert.deepEqual([0, 59_600, 190_000, 7_500_000].map(formatDuration), ["0s", "1m", "3m10s", "2h5m"]);
    const property = fc.property(fc.nat(10_000_000), (ms) => {
      assert.ok(Math.abs(parseDurationMs(formatDuration(ms))! - ms) <= (ms < 3_600_000 ? 500 : 60_000));
    });
    checkProperty(t, property);
  });
});

describe("JSON", () => {
  it("a digest ignores the order of keys, and not that of lists", () => {
    assert.equal(canonicalJson({ b: [{ d: 1, c: 2 }], a: undefined }), '{"b":[{"c":2,"d":1}]}');
    assert.equal(digestOf({ a: 1, b: 2 }), digestOf({ b: 2, a: 1 }));
    assert.notEqual(digestOf([1, 2]), digestOf([2, 1]));
  });

  it("two values are the same exactly when their canonical texts are, which parse back to them", (t) => {
    const sealed = (name: string, cipher: string) => `\uE000${name.repeat(32)}.${cipher}\uE001`;
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(null, 1, "1", sealed("a", "x"), sealed("a", "y"), sealed("b", "x")),
        fc.array(tie("value"), { maxLength: 1 }),
        fc.dictionary(
          fc.constantFrom("a", "0", "__proto__", "constructor"),
          fc.option(tie("value"), { nil: undefined }),
          { maxKeys: 2 },
        ),
      ),
    }));
    const property = fc.property(value, value, (a, b) => {
      assert.equal(isSameJson(a, b), canonicalJson(a) === canonicalJson(b));
      assert.deepEqual(JSON.parse(canonicalJson(a)), JSON.parse(JSON.stringify(a).replaceAll(/\.[xy]/g, "")));
      assert.ok(isSameJson(a, JSON.parse(JSON.stringify(a).replaceAll(".x", ".z"))));
    });
    checkProperty(t, property, 5000);
  });

  it("a patch merges maps, replaces lists and scalars, removes with null, and leaves its base alone", () => {
    const base = { map: { a: 1, b: 2 }, list: [1, 2], text: "x", gone: true };
    const before = structuredClone(base);
    const merged = mergePatch(base, { map: { b: null, c: 3 }, list: [3], text: { a: 1, b: null }, gone: null });
    assert.deepEqual(merged, { map: { a: 1, c: 3 }, list: [3], text: { a: 1 } });
    assert.deepEqual(base, before);
  });

  it("a key called __proto__ is data", () => {
    const text = '{"__proto__":{"a":1}}';
    assert.equal(canonicalJson(mergePatch({}, JSON.parse(text) as JsonObject)), text);
  });
});

describe("names", () => {
  it("a Pulumi stack is the id with dots, cut with a hash that keeps long ones apart", () => {
    assert.equal(defaultPulumiStack("shop/acme/eu-west-1"), "shop.acme.eu-west-1");
    const [one, other] = ["us", "eu"].map((region) =>
      defaultPulumiStack(`${"s".repeat(63)}/${"c".repeat(63)}/${region}`),
    );
    assert.notEqual(one, other);
    assert.equal(one!.length, 100);
    assert.match(one!, PULUMI_STACK);
  });

  it("a slip gets the nearest name, and anything else the list", () => {
    assert.equal(suggestion("homeregoin", ["regions", "homeRegion"]), 'Did you mean "homeRegion"?');
    assert.equal(suggestion("colour", ["regions", "homeRegion"]), "Known: regions, homeRegion.");
  });

  it("a path reads the same from the hub, whose indexes are text", () => {
    assert.equal(formatPath(["spec", "overrides", 0, "match"]), "spec.overrides[0].match");
    assert.equal(formatPath(["spec", "overrides", "0", "match"]), "spec.overrides[0].match");
  });
});
