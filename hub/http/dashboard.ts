import { readFile } from "node:fs/promises";
import path from "node:path";
import type { FastifyInstance } from "fastify";
import { FleetError } from "../../lib/model/errors.ts";
import { packageRoot } from "../../lib/platform/installation.ts";

const FILES = [
  { route: "/", name: "index.html", type: "text/html" },
  { route: "/main.js", name: "main.js", type: "text/javascript" },
  { route: "/style.css", name: "style.css", type: "text/css" },
];

/** Should a program's text ever be taken for markup, the browser still runs and loads nothing. */
const POLICY = [
  ...["default-src", "base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
  ...["script-src", "style-src", "connect-src"].map((directive) => `${directive} 'self'`),
  "img-src data:",
  "require-trusted-types-for 'script'",
].join("; ");

/** The files hold nothing of the fleet, so they need no token. */
export function addDashboard(app: FastifyInstance): void {
  for (const { route, name, type } of FILES) {
    app.get(route, async (_request, reply) => {
      const content = await readFile(path.join(packageRoot, "dist", "dashboard", name)).catch((cause: unknown) => {
        throw new FleetError("unavailable", 'The dashboard has not been built. Run "npm run build".', { cause });
      });
      const headers = { "content-security-policy": POLICY, "cache-control": "no-cache" };
      return reply.headers(headers).type(`${type}; charset=utf-8`).send(content);
    });
  }
}
