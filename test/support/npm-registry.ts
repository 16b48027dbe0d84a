// A private npm registry on loopback, for the scopes @acme and @pulumi. It stands in for a hosted one.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { Header } from "tar";
import { packageRoot } from "../../lib/platform/installation.ts";

export class NpmRegistry {
  readonly token = "canary-registry-token";
  url = "";
  readonly #packuments = new Map<string, { name: string; "dist-tags": object; versions: object; time: object }>();
  readonly #tarballs = new Map<string, Buffer>();
  readonly #server = createServer(({ url = "", headers }, response) => {
    const name = decodeURIComponent(url.slice(1));
    const packument = this.#packuments.get(name);
    const body = this.#tarballs.get(name) ?? (packument && JSON.stringify(packument));
    const status = headers.authorization !== `Bearer ${this.token}` ? 401 : body ? 200 : 404;
    response.writeHead(status, { "content-type": "application/json" }).end(status === 200 ? body : "{}");
  });

  /** Its @pulumi/pulumi leads to this checkout's, which saves each install a hundred packages. */
  async start(): Promise<this> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    const forward = (file: string) =>
      `module.exports = require(${JSON.stringify(path.join(packageRoot, "node_modules", file))});`;
    this.publish("@pulumi/pulumi", "3.0.0", {
      "index.js": forward("@pulumi/pulumi"),
      "cmd/run/index.js": forward("@pulumi/pulumi/cmd/run"),
      "cmd/dynamic-provider/index.js": forward("@pulumi/pulumi/cmd/dynamic-provider"),
      "vendor/typescript@6/typescript.js": forward("typescript"),
    });
    return this;
  }

  publish(name: string, version: string, files: Record<string, string>, dependencies = {}): void {
    const manifest = { name, version, dependencies };
    const blocks = Object.entries({ ...files, "package.json": JSON.stringify(manifest) }).flatMap(([file, text]) => {
      const [header, body] = [Buffer.alloc(512), Buffer.alloc(512)];
      new Header({ path: `package/${file}`, type: "File", mode: 0o644, size: body.write(text) }).encode(header);
      return [header, body];
    });
    const tarball = gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
    const file = `${name}/-/${path.basename(name)}-${version}.tgz`;
    const dist = {
      tarball: `${this.url}/${file}`,
      shasum: createHash("sha1").update(tarball).digest("hex"),
      integrity: `sha512-${createHash("sha512").update(tarball).digest("base64")}`,
    };
    const { versions, time } = this.#packuments.get(name) ?? {};
    this.#tarballs.set(file, tarball);
    this.#packuments.set(name, {
      name,
      "dist-tags": { latest: version },
      versions: { ...versions, [version]: { ...manifest, dist } },
      time: { ...time, [version]: "2020-01-01T00:00:00.000Z" },
    });
  }

  /** The line of an .npmrc that takes the token from a variable. */
  credentials(variable: string): string {
    return `${this.url.replace("http:", "")}/:_authToken=\${${variable}}`;
  }

  /** The files that lead a package manager here, with the token from ACME_TOKEN. pnpm refuses that in a project. */
  settings(manager = "npm"): Record<string, string> {
    const scopes = ["acme", "pulumi"];
    const scope = { npmRegistryServer: this.url, npmAuthToken: "${ACME_TOKEN}", npmAlwaysAuth: true };
    const yarnrc = {
      unsafeHttpWhitelist: ["127.0.0.1"],
      npmScopes: Object.fromEntries(scopes.map((name) => [name, scope])),
    };
    if (manager === "berry") return { ".yarnrc.yml": JSON.stringify(yarnrc) };
    return {
      ".npmrc": [
        ...scopes.map((name) => `@${name}:registry=${this.url}/`),
        manager === "pnpm" ? "" : this.credentials("ACME_TOKEN"),
      ].join("\n"),
    };
  }

  async stop(): Promise<void> {
    this.#server.closeAllConnections();
    await once(this.#server.close(), "close");
  }
}
