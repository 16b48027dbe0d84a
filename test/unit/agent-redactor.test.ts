import assert from "node:assert/strict";
import { describe, it } from "node:test";
import fc from "fast-check";
import { secretsIn } from "../../agent/run/outputs.ts";
import { Redactor } from "../../agent/run/redactor.ts";
import { StackFailure } from "../../agent/schedule/runner.ts";

const redactorOf = (...secrets: string[]) => new Redactor(new Set(secrets));

describe("hiding secrets", () => {
  it("gives the same text wherever a stream is cut, also when secrets overlap or span lines", () => {
    const textOf = (minLength: number, maxLength: number) =>
      fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength, maxLength });
    const secrets = fc.array(
      textOf(1, 4).map((middle) => `a${middle}b`),
      { minLength: 1, maxLength: 3 },
    );
    const property = fc.property(secrets, fc.array(textOf(0, 6), { minLength: 8 }), (secrets, pieces) => {
      const redactor = redactorOf(...secrets);
      const stream = redactor.stream();
      const shown = pieces.map((piece) => stream.write(piece)).join("") + stream.end();
      assert.equal(shown, redactor.redact(pieces.join("")));
      assert.equal(shown, redactor.redact(shown));
      for (const secret of secrets) assert.ok(!shown.includes(secret));
    });
    fc.assert(property, { numRuns: 2000 });
  });

  it("holds back only what could start a secret", () => {
    const stream = redactorOf("hush-hush").stream();
    assert.deepEqual(
      ["a line\n", "say hu", "sh-hush, hu", "rry", " hush"].map((text) => stream.write(text)).concat(stream.end()),
      ["a line\n", "say ", "[secret], ", "hurry", " ", "hush"],
    );
  });

  it("knows a value when it is indented, quoted or encoded", () => {
    const secret = 'first/part<"x">\nsecond/part\n';
    const { redact } = redactorOf(secret);
    const forms = [
      secret.replaceAll("\n", "\n    "),
      JSON.stringify(JSON.stringify(JSON.stringify(secret))),
      JSON.stringify(secret).replace("<", "\\u003c"),
      encodeURIComponent(secret),
      Buffer.from(secret).toString("base64"),
    ];
    for (const form of forms) assert.doesNotMatch(redact(form), /first|second|part|Zmlyc3Q/);
  });

  it("leaves ordinary text alone for values that tell nothing, and learns of new ones", () => {
    const secrets = new Set(["", "1", "true", "{\n}"]);
    const { redact } = new Redactor(secrets);
    assert.equal(redact("1 is true for { pin }"), "1 is true for { pin }");
    secrets.add("pin");
    assert.equal(redact("1 is true for { pin }"), "1 is true for { [secret] }");
  });

  it("cleans an error, and keeps its kind but not its cause", () => {
    const failure = new StackFailure("own", "UpdateFailed", "saw hush", { cause: new Error("hush") });
    const { kind, reason, message, cause, stack } = redactorOf("hush").redactError(failure) as StackFailure;
    assert.deepEqual([kind, reason, message, cause], ["own", "UpdateFailed", "saw [secret]", undefined]);
    assert.doesNotMatch(stack!, /hush/);
  });

  it("finds the secret outputs at any depth", () => {
    const masked = { url: "https://plain", list: ["plain-item", "[secret]"], db: "[secret]" };
    const revealed = { ...masked, list: ["plain-item", "secret-item"], db: { port: "5432", keys: ["secret-key"] } };
    assert.deepEqual(secretsIn(masked, revealed), ["secret-item", "secret-key"]);
  });
});
