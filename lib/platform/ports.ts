import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { FleetError } from "../model/errors.ts";

export const LOOPBACK = "127.0.0.1";

// Below the range from which the kernel numbers outgoing connections, so that none takes a stopped server's port.
const FIRST_PORT = 20_000;
const PORT_PAIRS = 6000;
const TRIES = 200;

/**
 * A free loopback port for a child to listen on. Ports are even, and this process holds the odd one above until it
 * exits, so that no other process that chooses this way takes the port before the child has bound it.
 */
export async function reservePort(): Promise<number> {
  for (let tries = 0; tries < TRIES; tries++) {
    const port = FIRST_PORT + 2 * randomInt(PORT_PAIRS);
    const reservation = await listen(port + 1);
    if (reservation && (await isPortFree(port))) return port;
    reservation?.close();
  }
  throw new FleetError("failed", `Found no free port on ${LOOPBACK} from ${FIRST_PORT} up.`);
}

export async function isPortFree(port: number): Promise<boolean> {
  const server = await listen(port);
  if (server) await once(server.close(), "close");
  return server !== undefined;
}

function listen(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).unref();
  return once(server.listen(port, LOOPBACK), "listening").then(
    () => server,
    () => undefined,
  );
}
