// The CLI tests a host that it has started with a call whose path is empty. Node's HTTP/2 answers that by closing the
// connection, and the CLI then tries again for 10 s, each time it starts the host. This relay gives the call a path.
import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";

const PREFACE_BYTES = 24;
const FRAME_HEADER_BYTES = 9;
const HEADERS_FRAME = 1;
// In HPACK: POST, http, and then the path. The empty one would be the oldest entry of the dynamic table, so leaving it
// out moves no other entry's index.
const EMPTY_PATH = Buffer.from([0x83, 0x86, 0x45, 0x00]);
const ROOT_PATH = Buffer.from([0x83, 0x86, 0x84]);

/** Listens on loopback in front of `hostPort`, and returns its own port. */
export async function startProbeRelay(hostPort: number): Promise<number> {
  const server = createServer({ noDelay: true }, (cli) => {
    const host = connect({ host: "127.0.0.1", port: hostPort, noDelay: true });
    // Either side sees a broken connection for itself.
    void Promise.allSettled([pipeline(cli, withProbePath, host), pipeline(host, cli)]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Passes a client's bytes on unchanged, but for an empty path in its first request. */
export async function* withProbePath(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending: Buffer | undefined = Buffer.alloc(0);
  let isAtPreface = true;
  for await (const chunk of chunks) {
    if (!pending) yield chunk;
    else pending = Buffer.concat([pending, chunk]);
    while (pending && pending.length >= FRAME_HEADER_BYTES) {
      const size: number = isAtPreface ? PREFACE_BYTES : FRAME_HEADER_BYTES + pending.readUIntBE(0, 3);
      if (pending.length < size) break;
      const isRequest: boolean = !isAtPreface && pending[3] === HEADERS_FRAME;
      yield isRequest ? patch(pending) : pending.subarray(0, size);
      pending = isRequest ? undefined : pending.subarray(size);
      isAtPreface = false;
    }
  }
}

/** `bytes` starts with a whole HEADERS frame. */
function patch(bytes: Buffer): Buffer {
  const pathEnd = FRAME_HEADER_BYTES + EMPTY_PATH.length;
  if (!bytes.subarray(FRAME_HEADER_BYTES, pathEnd).equals(EMPTY_PATH)) return bytes;
  const patched = Buffer.concat([bytes.subarray(0, FRAME_HEADER_BYTES), ROOT_PATH, bytes.subarray(pathEnd)]);
  patched.writeUIntBE(bytes.readUIntBE(0, 3) - EMPTY_PATH.length + ROOT_PATH.length, 0, 3);
  return patched;
}
