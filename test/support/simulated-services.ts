// SIMULATIONS, on loopback, of two hosted services: only the calls that the real Pulumi CLI makes in our tests.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";

type Answer = [status: number, body: unknown];

async function serve(answer: (route: string, body: string, request: IncomingMessage) => Answer) {
  const server = createServer((request, response) => {
    void buffer(request).then((bytes) => {
      const body = (request.headers["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes).toString();
      const [status, content] = answer(`${request.method} ${request.url!.replace(/\?.*/, "")}`, body, request);
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(content));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, stop, unref: () => server.unref() };
}

/** A ciphertext is a random name for its plaintext. */
function keeper() {
  const plaintexts = new Map<string, string>();
  const encrypt = (plaintext: string) => {
    const ciphertext = Buffer.from(randomUUID()).toString("base64");
    plaintexts.set(ciphertext, plaintext);
    return ciphertext;
  };
  return { encrypt, decrypt: (ciphertext: string) => plaintexts.get(ciphertext) };
}

/** HashiCorp Vault's transit engine, for a `hashivault://` secrets provider. */
export async function simulateVault(token: string) {
  const { encrypt, decrypt } = keeper();
  const counts = { keysWrapped: 0 };
  const server = await serve((route, body, { headers }) => {
    if (headers["x-vault-token"] !== token) return [403, { errors: ["permission denied"] }];
    const { plaintext, ciphertext } = JSON.parse(body) as Record<string, string>;
    if (route.includes("/transit/decrypt/")) return [200, { data: { plaintext: decrypt(ciphertext!) } }];
    counts.keysWrapped++;
    return [200, { data: { ciphertext: encrypt(plaintext!) } }];
  });
  return { ...server, counts };
}

let sharedVault: ReturnType<typeof simulateVault> | undefined;

/**
 * A secrets provider for the tests that are not about secrets providers, and the variables that lead to it. With a
 * passphrase, nearly every call of the CLI spends up to a second on deriving the key. It lasts as long as the process.
 */
export async function simulatedKeys() {
  const token = "token-of-the-shared-vault";
  const { url, unref } = await (sharedVault ??= simulateVault(token));
  unref();
  return { secretsProvider: "hashivault://tests", env: { VAULT_SERVER_URL: url, VAULT_SERVER_TOKEN: token } };
}

/** Pulumi Cloud, with one stack, `acme/app/prod`, and ESC environments that all set `app:fromEsc` and two variables. */
export async function simulatePulumiCloud(token: string) {
  const { encrypt, decrypt } = keeper();
  const cloud = {
    /** Absent until the stack is created. */
    deployment: undefined as unknown,
    updates: [] as { kind: string; message: string; imports: string[] }[],
    /** Someone else's update, which holds the stack. */
    lockedBy: undefined as string | undefined,
  };
  let imports: string[] = [];
  const refusal = (code: number, message: string): Answer => [code, { code, message }];

  function answerForStack(route: string, body: Record<string, never>): Answer {
    if (cloud.deployment === undefined) return refusal(404, "Not Found");
    const currentOperation = cloud.lockedBy && { kind: "update", author: cloud.lockedBy, started: 1_700_000_000 };
    const [, kind] = /^POST \/(update|preview|destroy)$/.exec(route) ?? [];
    if (kind !== undefined) {
      if (cloud.lockedBy) return refusal(409, "Conflict: Another update is currently in progress.");
      cloud.updates.push({ kind, message: body.metadata!["message"], imports });
      imports = [];
      return [200, { updateID: "id" }];
    }
    const names = { orgName: "acme", projectName: "app", stackName: "prod" };
    if (route === "GET ") return [200, { ...names, activeUpdate: "id", currentOperation }];
    if (route === "GET /export") return [200, { version: 3, deployment: cloud.deployment }];
    if (route === "POST /encrypt") return [200, { ciphertext: encrypt(body.plaintext!) }];
    if (route === "POST /decrypt") return [200, { plaintext: decrypt(body.ciphertext!) }];
    if (route === "POST /batch-decrypt") {
      const ciphertexts: string[] = body.ciphertexts!;
      return [200, { plaintexts: Object.fromEntries(ciphertexts.map((text) => [text, decrypt(text)])) }];
    }
    if (/^POST \/\w+\/id$/.test(route))
      return [200, { version: cloud.updates.filter(({ kind }) => kind !== "preview").length, token }];
    if (route.endsWith("/id/checkpoint")) cloud.deployment = body.deployment;
    else if (route.endsWith("/id/cancel")) cloud.lockedBy = undefined;
    else if (route === "DELETE ") cloud.deployment = undefined;
    else if (!/\/id\/(events\/batch|complete)$|^POST \/decrypt\/log/.test(route)) return refusal(404, "Not Found");
    return [200, {}];
  }

  const server = await serve((route, text, { headers }) => {
    if (!headers.authorization?.endsWith(` ${token}`)) return refusal(401, "Unauthorized");
    const body = JSON.parse(text || "{}") as Record<string, never>;
    if (route === "GET /api/user") return [200, { githubLogin: "ada", organizations: [{ githubLogin: "acme" }] }];
    if (route === "GET /api/capabilities") return [200, { capabilities: [] }];
    if (route === "POST /api/stacks/acme/app")
      return ((cloud.deployment = (body.state as { deployment: object } | undefined)?.deployment ?? {}), [200, {}]);
    if (route === "POST /api/esc/environments/acme/yaml/open") return ((imports = body.imports!), [200, { id: "id" }]);
    if (route === "GET /api/esc/environments/acme/yaml/open/id") {
      const pulumiConfig = { value: { "app:fromEsc": { value: imports.join(" then ") } } };
      const variables = { REGION: { value: "from-esc" }, ESC_KEY: { value: "canary-of-esc", secret: true } };
      return [200, { properties: { pulumiConfig, environmentVariables: { value: variables } } }];
    }
    const inStack = route.replace("/api/stacks/acme/app/prod", "");
    return inStack === route ? refusal(404, "Not Found") : answerForStack(inStack, body);
  });
  return Object.assign(cloud, server);
}
