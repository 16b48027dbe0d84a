import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import path from "node:path";
import { describe, it } from "node:test";
import { rootCertificates } from "node:tls";
import { readHubContext, writeClientConfig } from "../../lib/platform/client-config.ts";
import { version } from "../../lib/platform/installation.ts";
import { startCliHub } from "../support/cli-hub.ts";
import { runCli } from "../support/lab.ts";
import { customerYaml, folderWith } from "../support/manifest-files.ts";

describe("with no hub", { concurrency: 2 }, () => {
  const cases: [command: string, exitCode: number, output: RegExp, input?: string][] = [
    ["version", 0, new RegExp(`^${version}$`)],
    ["apply --help", 0, /Examples:/],
    ["aply", 2, /Did you mean apply/],
    ["get stakcs", 2, /Did you mean "stacks"/],
    ["get sets --phase Ready", 2, /--phase does not apply to sets/],
    ["wait --timeout 90", 2, /with its unit/],
    ["rollout undo shop --region eu,", 2, /Expected a region's name/],
    ["delete shop", 2, /not set\/NAME, customer\/NAME, stack\/NAME or program\/NAME/],
    ["prune --destroy --orphan", 2, /cannot be used with/],
    ["secret set key hunter2 --from-file -", 2, /^error: Give only a name. The value comes from --from-file.$/],
    ["hub --api-port 70000", 2, /from 0 to 65535/],
    ["apply -f - --cluster eu1", 2, /does not limit a set or a customer/, customerYaml("acme")],
    ["apply -f -", 2, /<stdin>:\d+:\d+: metadata.name/, `${customerYaml("acme")}---\n${customerYaml("Globex")}`],
    ["apply -f -", 5, /No hub is configured.*STACKFLEET_CONFIG/, customerYaml("acme")],
  ];
  it("an address that accepts and never answers exits with 5", async (t) => {
    const server = createServer((socket) => socket.resume().on("error", () => undefined));
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close());
    const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const env = { STACKFLEET_CONFIG: path.join(folderWith(t, {}), "config.yaml") };
    await writeClientConfig(env.STACKFLEET_CONFIG, { name: "silent", address, ca: rootCertificates[0]!, token: "x" });
    const { exitCode, stderr } = await runCli(["status"], { env });
    assert.equal(exitCode, 5);
    assert.match(stderr, new RegExp(`Cannot reach the hub at ${address}: no answer in 8s`));
  });

  for (const [command, exitCode, output, input] of cases) {
    it(`${command} exits with ${exitCode}`, async (t) => {
      const env = { STACKFLEET_CONFIG: path.join(folderWith(t, {}), "config.yaml") };
      const result = await runCli(command.split(" "), { env, input });
      assert.equal(result.exitCode, exitCode, result.stderr);
      assert.match(exitCode === 0 ? result.stdout : result.stderr, output);
      assert.equal(exitCode === 0 ? result.stderr : result.stdout, "");
    });
  }
});

it("a refused token and a hub that has stopped exit with 5, and name the address", async (t) => {
  const hub = await startCliHub();
  t.after(hub.stop);
  const context = await readHubContext(hub.configFile);
  const env = { STACKFLEET_CONFIG: path.join(folderWith(t, {}), "config.yaml") };
  await writeClientConfig(env.STACKFLEET_CONFIG, { ...context, token: "mistyped" });

  const refused = await hub.stackfleet(["get", "stacks"], { env });
  assert.equal(refused.exitCode, 5);
  assert.match(refused.stderr, new RegExp(`${context.address} refused access.*Check the token`));
  assert.equal((await hub.stackfleet(["--context", "other", "status"])).exitCode, 2);

  assert.equal(await hub.terminate(), 0);
  for (const command of ["wait", "apply -f -"]) {
    const { exitCode, stderr } = await hub.stackfleet(command.split(" "), { input: customerYaml("acme") });
    assert.equal(exitCode, 5);
    assert.match(stderr, new RegExp(`Cannot reach the hub at ${context.address}: .*Check that it runs`));
  }
});
