import type { AddressInfo } from "node:net";
import { fastify } from "fastify";
import { collectDefaultMetrics, Registry } from "prom-client";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { Hub } from "../hub.ts";
import type { Listener } from "./servers.ts";
import { receivePush } from "./webhook.ts";

/** The most that GitHub sends. */
const MAX_WEBHOOK_BYTES = 25 * 1024 * 1024;
const STATUS_OF: Partial<Record<FleetError["code"], number>> = { invalid: 400, denied: 401, unavailable: 503 };

export async function serveHttp(
  hub: Hub,
  { host, port, webhookSecret }: { host: string; port: number; webhookSecret?: string },
): Promise<Listener> {
  const metrics = new Registry();
  collectDefaultMetrics({ register: metrics });
  const app = fastify({ forceCloseConnections: true, requestTimeout: 30_000 });
  app.setErrorHandler((error, _request, reply) => {
    if (!(error instanceof FleetError)) throw error;
    return reply.code(STATUS_OF[error.code] ?? 500).send(`${error.message}\n`);
  });

  app.get("/healthz", () => "ok\n");
  app.get("/readyz", () => hub.store.now().then(() => "ok\n"));
  app.get("/metrics", async (_request, reply) => reply.type(metrics.contentType).send(await metrics.metrics()));
  await app.register((webhooks, _options, done) => {
    // A signature is of the bytes as they were sent.
    webhooks.removeAllContentTypeParsers();
    webhooks.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, parsed) => parsed(null, body));
    webhooks.post<{ Body: Buffer | undefined }>(
      "/webhooks/git",
      { bodyLimit: MAX_WEBHOOK_BYTES },
      async ({ headers, body }, reply) =>
        reply.code(202).send(await receivePush(hub, webhookSecret, headers, body ?? Buffer.alloc(0))),
    );
    done();
  });

  await app.listen({ host, port }).catch((cause: unknown) => {
    throw new FleetError("failed", `Cannot serve HTTP: ${messageOf(cause)}. Choose another --http-port.`, { cause });
  });
  return { port: (app.server.address() as AddressInfo).port, stop: () => app.close() };
}
