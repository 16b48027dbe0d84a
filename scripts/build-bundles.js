// Builds dist/bundles: the command and the provider, each as one script with its libraries. lib/platform/bundle.ts runs them.
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";

const root = path.dirname(import.meta.dirname);
const folder = path.join(root, "dist", "bundles");

/** A process holds all of its script in memory. So each leaves out what bin/stackfleet.js never chooses it for. */
const BUNDLES = {
  stackfleet: { entry: "cli/main.ts", without: [] },
  client: { entry: "cli/main.ts", without: ["../agent/main.ts", "../hub/main.ts", "../lab/main.ts"] },
  agent: { entry: "cli/main.ts", without: ["../hub/main.ts", "../lab/main.ts"] },
  provider: { entry: "provider/main.ts", without: [] },
};
/** Loaded from node_modules: large ones that few processes need, and native code. */
const APART = [
  "@kubernetes/client-node",
  "openid-client",
  "typescript",
  "undici",
  "@grpc/proto-loader",
  "msgpackr-extract",
];

/** Our modules keep the place that they have in dist/, since they find other files from there. */
const keepPlaces = {
  name: "keep-places",
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, ({ path: file }) => {
      const built = JSON.stringify(path.join("..", path.relative(root, file)).replace(/\.ts$/, ".js"));
      const filename = `require("node:path").join(__dirname, ${built})`;
      const values = {
        filename,
        dirname: `require("node:path").dirname(${filename})`,
        url: `require("node:url").pathToFileURL(${filename}).href`,
      };
      const text = readFileSync(file, "utf8");
      return {
        loader: "ts",
        contents: text.replaceAll(/import\.meta\.(url|filename|dirname)/g, (_, key) => values[key]),
      };
    });
  },
};

async function bundle(name, { entry, without }) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [entry],
    external: [...APART, ...without],
    plugins: [keepPlaces],
    bundle: true,
    platform: "node",
    target: "node22",
    // Unlike a module, a script can be given a cache that holds its functions too. It has no import().
    format: "cjs",
    supported: { "dynamic-import": false },
    legalComments: "none",
    logLevel: "error",
    logOverride: { "empty-import-meta": "error" },
    metafile: true,
    write: false,
  });
  replace(`${name}.cjs`, inAscii(outputFiles[0].text));
  return Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
}

/** esbuild escapes all but comments and patterns. One wide character would double the script's size in memory. */
function inAscii(code) {
  return code.replaceAll(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function licenceOf(packageDir) {
  const read = (file) => readFileSync(path.join(root, packageDir, file), "utf8").trim();
  const { name, version, license } = JSON.parse(read("package.json"));
  const texts = readdirSync(path.join(root, packageDir)).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  return [`== ${name} ${version} (${license ?? "see below"})`, ...texts.map(read)].join("\n\n");
}

/** A command may start during a build. */
function replace(name, contents) {
  const draft = path.join(folder, `${name}.${process.pid}.tmp`);
  writeFileSync(draft, contents);
  renameSync(draft, path.join(folder, name));
}

mkdirSync(folder, { recursive: true });
const packages = await Promise.all(Object.entries(BUNDLES).map(([name, parts]) => bundle(name, parts)));
replace("LICENSES.txt", `${[...new Set(packages.flat())].sort().map(licenceOf).join("\n\n")}\n`);
