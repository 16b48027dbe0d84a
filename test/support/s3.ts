// A real S3 server: SeaweedFS, on loopback, with one account and one bucket.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { LOOPBACK, reservePort } from "../../lib/platform/ports.ts";
import { runProcess } from "../../lib/platform/process.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { eventually } from "./poll.ts";

const PARTS = ["master", "volume", "filer", "s3"];

/** SeaweedFS holds the first write through S3 back until 15 s after its start. */
export async function startBucket(secretKey: string) {
  const { weed } = (await ensureTools(["seaweedfs"])).executables;
  const dir = await makeTemporaryFolder("s3");
  const identity = { name: "test", credentials: [{ accessKey: "test-key-id", secretKey }], actions: ["Admin"] };
  writeFileSync(path.join(dir, "s3.json"), JSON.stringify({ identities: [identity] }));
  const flags: Record<string, string | number> = {
    ip: LOOPBACK,
    dir,
    s3: "true",
    "s3.config": "s3.json",
    "s3.port.iceberg": 0,
    "s3.localSocket": "s3.sock",
    "filer.localSocket": "filer.sock",
    "master.peers": "none",
    "master.telemetry": "false",
    "master.volumeSizeLimitMB": 16,
    "volume.max": 32,
    "volume.minFreeSpace": "16MiB",
  };
  for (const part of PARTS) {
    for (const flag of [`${part}.port`, `${part}.port.grpc`]) flags[flag] = await reservePort();
  }
  const ending = new AbortController();
  const args = ["server", ...Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`)];
  const ended = runProcess(weed, args, { cwd: dir, env: { HOME: dir }, signal: ending.signal, graceMs: 0 }).then(
    ({ tail }) => tail,
    () => "",
  );
  const stop = stopper(dir, async () => {
    ending.abort();
    await ended;
    // No flag moves these.
    for (const part of PARTS) rmSync(`/tmp/seaweedfs-${part}-grpc-${flags[`${part}.port.grpc`]}.sock`, { force: true });
  });

  // The filer holds the bucket's objects as files, and asks for no signature.
  const fileUrl = (key: string) => `http://${LOOPBACK}:${flags["filer.port"]}/buckets/state/${key}`;
  const put = async (key: string, body: string) => {
    const response = await fetch(fileUrl(key), { method: "PUT", body });
    assert.ok(response.ok, await response.text());
  };
  const endpoint = `http://${LOOPBACK}:${flags["s3.port"]}`;
  const ready = eventually(async () => {
    await put("created", "yes");
    assert.equal((await fetch(endpoint, { method: "HEAD" })).status < 500, true);
  });
  await Promise.race([ready, ended.then((tail) => assert.fail(`SeaweedFS ended:\n${tail}`))]).catch(
    async (error: unknown) => {
      await stop();
      throw error;
    },
  );

  return {
    url: `s3://state?endpoint=${endpoint}&use_path_style=true&region=us-east-1`,
    /** With these, the AWS SDK looks for credentials nowhere else. */
    env: { AWS_ACCESS_KEY_ID: "test-key-id", AWS_SECRET_ACCESS_KEY: secretKey, AWS_EC2_METADATA_DISABLED: "true" },
    put,
    async get(key: string) {
      const response = await fetch(fileUrl(key));
      return response.status === 404 ? undefined : response.text();
    },
    stop,
  };
}
