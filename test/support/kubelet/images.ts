// SIMULATED: the two images that a pod may name, made of this checkout, the cached tools and the machine's /usr.
import { existsSync } from "node:fs";
import { mkdir, realpath, symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { RUN_TOOLS } from "../../../lab/parts/fleet.ts";
import { pulumiVariables } from "../../../lab/variables.ts";
import { entryPoint, packageRoot } from "../../../lib/platform/installation.ts";
import { ensureTools } from "../../../lib/tools/tools.ts";
import { Unsupported } from "./supported.ts";

const CODE = "/opt/stackfleet";
const BIN = "/opt/bin";
const COMPILE_CACHE = "/opt/compile-cache";
const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
const SETTINGS = ["alternatives", "ld.so.cache", "ssl/certs", "ssl/openssl.cnf", "pki"].map((name) => `/etc/${name}`);

export interface Image {
  entryPoint: string[];
  /** The one with a passwd entry, beside root. */
  account: { name: string; id: number; home: string };
  user: number;
  workingDir: string;
}

const IMAGES: Record<string, Image> = {
  stackfleet: {
    entryPoint: ["stackfleet"],
    account: { name: "stackfleet", id: 10001, home: "/home/stackfleet" },
    user: 10001,
    workingDir: "/",
  },
  valkey: { entryPoint: [], account: { name: "valkey", id: 999, home: "/data" }, user: 0, workingDir: "/data" },
};

export function imageOf(reference = ""): Image {
  const image = IMAGES[path.basename(reference).replace(/[:@].*/, "")];
  if (!image) throw new Unsupported(`The image ${reference}, which is named neither stackfleet nor valkey,`);
  return image;
}

export type Images = Awaited<ReturnType<typeof buildImages>>;

/** What both hold, as bubblewrap's flags. */
export async function buildImages(bin: string) {
  const { bwrap } = (await ensureTools(["bubblewrap"])).executables;
  const { "redis-server": redis, ...tools } = (await ensureTools([...RUN_TOOLS, "redis"])).executables;
  const server = await realpath(redis);
  const programs = { ...tools, "valkey-server": server, "valkey-cli": server.replace(/server$/, "cli") };
  const prefixes = new Set<string>();
  await mkdir(bin);
  for (const [name, file] of Object.entries(programs).filter(([, file]) => existsSync(file))) {
    const real = await realpath(file);
    await symlink(real, path.join(bin, name));
    if (!SYSTEM.some((folder) => real.startsWith(`${folder}/`))) prefixes.add(path.resolve(real, "../.."));
  }
  const main = path.join(CODE, path.relative(packageRoot, entryPoint("cli/main")));
  const scripts = { stackfleet: `exec node ${main} "$@"`, tini: '[ "$1" = -- ] && shift; exec "$@"' };
  for (const [name, script] of Object.entries(scripts))
    await writeFile(path.join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const cache = path.resolve(process.env.NODE_COMPILE_CACHE ?? `${bin}-cache`);
  await mkdir(cache, { recursive: true });
  return {
    bwrap,
    belowVolumes: [
      ...[...SYSTEM, ...SETTINGS].flatMap((folder) => ["--ro-bind-try", folder, folder]),
      ...["--ro-bind", packageRoot, CODE, "--ro-bind", bin, BIN, "--bind", cache, COMPILE_CACHE],
    ],
    // conda's programs work only where they were installed, which may be under a pod's /tmp.
    aboveVolumes: [...prefixes].flatMap((prefix) => ["--ro-bind", prefix, prefix]),
    variables: {
      PATH: `${BIN}:/usr/bin:/bin`,
      NODE_COMPILE_CACHE: COMPILE_CACHE,
      ...pulumiVariables({}),
    },
  };
}
