import assert from "node:assert/strict";
import { it } from "node:test";
import * as fc from "fast-check";
import { packingOf } from "../../hub/store/packing.ts";
import { checkProperty } from "../support/properties.ts";

const inner = { name: "text", at: "iso", ms: "ms", rest: "json" } as const;
const packing = packingOf<Record<string, unknown>>({ ...inner, child: inner, other: "text" }, ["a"]);
const throughText = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

it("a packed document is unpacked as it was, whatever stands where a text or a time should", (t) => {
  const text = fc.oneof(fc.constantFrom("a", "b", "0", ""), fc.jsonValue());
  const time = fc.oneof(
    fc.date({ noInvalidDate: true }).map((date) => date.toISOString()),
    fc.constantFrom("2026-01-01T10:00:00Z", "2026-01-01T10:00:00.000+01:00", "1", "never"),
    fc.jsonValue(),
  );
  const ms = fc.oneof(
    fc.maxSafeInteger(),
    fc.nat(),
    fc.nat().map((ms) => 1.8e12 + 2 * ms),
    fc.jsonValue(),
  );
  const fields = { name: text, at: time, ms, rest: fc.jsonValue() };
  const optional = { requiredKeys: [] };
  const document = fc.record({ ...fields, child: fc.record(fields, optional), other: text }, optional);
  checkProperty(
    t,
    fc.property(document, (value) =>
      assert.deepEqual(throughText(packing.unpack(throughText(packing.pack(value, "b")), "b")), throughText(value)),
    ),
    2000,
  );
});

it("it holds no field names, a text once, its key not at all, and a time as its distance from the last", () => {
  const document = {
    name: "shop",
    at: "2001-09-09T01:46:40.000Z",
    child: { name: "shop", ms: 1e12 - 10 },
    other: "eu",
  };
  assert.equal(JSON.stringify(packing.pack(document, "eu")), '[51,"shop",1000000000000,[5,2,-10],1]');
});

it("a time that is stored whole is read whole, wherever it stands", () => {
  const { ms, child } = packing.unpack([20, 1e12, [4, 1e12 + 5]], "");
  assert.deepEqual(throughText({ ms, child }), { ms: 1e12, child: { ms: 1e12 + 5 } });
});

it("a layout holds 53 fields, and no more", () => {
  const layoutOf = (size: number) => Object.fromEntries(Array.from({ length: size }, (_, n) => [`f${n}`, "json"]));
  const wide = packingOf<Record<string, unknown>>(layoutOf(53));
  for (const document of [{ f0: 1, f31: 2, f32: 3, f52: 4 }, layoutOf(53)])
    assert.deepEqual(throughText(wide.unpack(throughText(wide.pack(document, "")), "")), document);
  assert.throws(() => packingOf(layoutOf(54) as never), /at most 53/);
});
