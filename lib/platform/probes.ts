import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Registry } from "prom-client";
import { FleetError, messageOf } from "../model/errors.ts";

export interface ProbeServerOptions {
  host: string;
  port: number;
  metrics: Registry;
  /** Throws, or rejects, with the reason while the daemon cannot do its work. */
  checkReady: () => unknown;
}

export interface ProbeServer {
  port: number;
  stop(): Promise<void>;
}

/** Serves `/healthz`, `/readyz` and `/metrics`. */
export async function startProbeServer({ host, port, metrics, checkReady }: ProbeServerOptions): Promise<ProbeServer> {
  async function answer(route: string | undefined): Promise<[status: number, body: string]> {
    if (route === "/metrics") return [200, await metrics.metrics()];
    if (route === "/readyz") await checkReady();
    return route === "/readyz" || route === "/healthz" ? [200, "ok\n"] : [404, "not found\n"];
  }
  const server = createServer((request, response) => {
    void answer(request.url?.split("?")[0])
      .catch((error: unknown) => [503, `${messageOf(error)}\n`] as const)
      .then(([status, body]) => response.writeHead(status, { "content-type": metrics.contentType }).end(body));
  });
  await once(server.listen(port, host), "listening").catch((cause: unknown) => {
    throw new FleetError("failed", `Cannot serve HTTP: ${messageOf(cause)}. Choose another --http-port.`, { cause });
  });
  return {
    port: (server.address() as AddressInfo).port,
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
