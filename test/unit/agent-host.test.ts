import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, it } from "node:test";
import { withProbePath } from "../../lib/platform/probe-relay.ts";

const frame = (type: number, payload: number[]) => [0, 0, payload.length, type, 4, 0, 0, 0, 1, ...payload];
const opening = [...Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), ...frame(4, [])];
const probe = frame(1, [0x83, 0x86, 0x45, 0x00, 0x41]);

async function relay(bytes: number[], chunkSize: number) {
  const starts = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, index) => index * chunkSize);
  const chunks = starts.map((start) => Buffer.from(bytes.slice(start, start + chunkSize)));
  return [...(await buffer(withProbePath(Readable.from(chunks))))];
}

describe("the relay in front of a standalone host", () => {
  for (const chunkSize of [1, 7, 1000]) {
    it(`gives the CLI's probe a path and changes nothing else, in chunks of ${chunkSize}`, async () => {
      const patched = frame(1, [0x83, 0x86, 0x84, 0x41]);
      assert.deepEqual(await relay([...opening, ...probe, ...probe], chunkSize), [...opening, ...patched, ...probe]);
      const ordinary = [...opening, ...frame(1, [0x83, 0x86, 0x45, 0x01, 0x2f]), ...frame(0, [1, 2, 3])];
      assert.deepEqual(await relay(ordinary, chunkSize), ordinary);
    });
  }
});
