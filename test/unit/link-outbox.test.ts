import assert from "node:assert/strict";
import { it } from "node:test";
import { Outbox } from "../../lib/platform/outbox.ts";

it("an outbox writes each changed key once, with its latest value, in bounded batches", async () => {
  const outbox = new Outbox<string>();
  const values: Record<string, number> = { a: 0, b: 0, c: 0 };
  const stream = outbox.drain(2, (keys) => [keys.map((key) => `${key}=${values[key]!}`).join()]);
  for (let count = 1; count <= 1000; count++) {
    values.a = count;
    outbox.markChanged(["a", "b", "c"]);
  }
  assert.equal((await stream.next()).value, "a=1000,b=0");
  values.a = 1001;
  outbox.markChanged(["a"]);
  assert.equal((await stream.next()).value, "c=0,a=1001");

  const waiting = stream.next();
  outbox.close();
  assert.equal((await waiting).done, true);
});

it("an outbox holds a sender until the stream takes its message, or closes", async () => {
  const outbox = new Outbox<string>();
  const taken: string[] = [];
  const sends = ["first", "second"].map((message) => outbox.send(message).then(() => taken.push(message)));
  assert.equal((await outbox.drain(1, () => []).next()).value, "first");
  await sends[0];
  assert.deepEqual(taken, ["first"]);
  outbox.close();
  await Promise.all(sends);
  assert.deepEqual(taken, ["first", "second"]);
});
