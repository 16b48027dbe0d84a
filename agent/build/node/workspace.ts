import { existsSync } from "node:fs";
import path from "node:path";
import { parse } from "yaml";
import { messageOf } from "../../../lib/model/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../../lib/model/json.ts";
import { findUp } from "../../host/entry.ts";
import { StackFailure } from "../../schedule/runner.ts";
import { filesMatching, isInside, readText } from "../files.ts";

const DEPENDENCY_FIELDS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const OVERRIDE_FIELDS = ["overrides", "resolutions", "pnpm"];
const INSTALL_SCRIPTS = [
  "preinstall",
  "install",
  "postinstall",
  "preprepare",
  "prepare",
  "postprepare",
  "prepublish",
  "pnpm:devPreinstall",
];
const SETTINGS_FILES = [".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml"];
const LOCK_FILES = ["npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"];
const HELPER_FILES = [".yarn/{releases,plugins,patches}/**", "patches/**"];
/** Signs that an install reads files of the source which are none of the above. */
const PATH_IN_RANGE = /"((file|link|portal|exec):|\.{1,2}[/"])|\.(tgz|tar\.gz)"|"injected"/;
const PATH_IN_SETTINGS =
  /\b(file|link|portal):|(^|[\s"'=])\.{1,2}\/(?!\.yarn\/)|pnpmfile|cafile|caFilePath|offline-mirror|inject/im;
const PATCH_ELSEWHERE = /[\s"#](?!(~\/|\.\/)?(\.yarn\/)?patches\/)[^\s"#]+\.(patch|diff)\b/;

/** The packages that are installed together with the program's: its workspace's, or itself alone. */
export interface Workspace {
  dir: string;
  /** By folder, relative to `dir`, which is itself ".". */
  manifests: Map<string, JsonObject>;
}

/** Undefined if there is no package.json from `programDir` up to `root`. */
export function findWorkspace(root: string, programDir: string): Workspace | undefined {
  const packageDir = findUp(programDir, "package.json", root);
  if (packageDir === undefined) return undefined;
  const read = (dir: string, folders: string[]): Workspace => ({
    dir,
    manifests: new Map([".", ...folders].map((folder) => [folder, readManifest(root, path.join(dir, folder))])),
  });
  for (let dir = packageDir; isInside(root, dir); dir = path.dirname(dir)) {
    const members = membersOf(root, dir);
    const isMember = dir === packageDir ? members.length > 0 : members.includes(path.relative(dir, packageDir));
    if (isMember) return read(dir, members);
  }
  return read(packageDir, []);
}

export function hasDependencies({ manifests }: Workspace): boolean {
  const lists = [...manifests.values()].flatMap((manifest) => DEPENDENCY_FIELDS.map((field) => manifest[field]));
  return lists.some((list) => isJsonObject(list) && Object.keys(list).length > 0);
}

/** The texts of the package manager's settings, and of the scripts that an install runs. */
export function settingsOf(workspace: Workspace): string[] {
  return [...SETTINGS_FILES.map((name) => readText(workspace.dir, name)), ...installScripts(workspace)];
}

/** The only files that the install reads, or undefined if it may read any. */
export function inputsOf(root: string, workspace: Workspace): string[] | undefined {
  const { dir, manifests } = workspace;
  const fields = [...DEPENDENCY_FIELDS, ...OVERRIDE_FIELDS, "dependenciesMeta"];
  const ranges = JSON.stringify([...manifests.values()].map((manifest) => fields.map((field) => manifest[field])));
  const settings = settingsOf(workspace).join("\n");
  const hasOwnCode = [".pnpmfile.cjs", ".pnpmfile.mjs", ".yarn/cache"].some((name) => existsSync(path.join(dir, name)));
  const hasCommand = [...manifests].some(([folder, { bin }]) => folder !== "." && bin !== undefined);
  const isOutside = [...manifests.keys()].some((folder) => folder.startsWith(".."));
  if (hasOwnCode || hasCommand || isOutside || installScripts(workspace).length > 0) return undefined;
  if (PATH_IN_RANGE.test(ranges) || PATH_IN_SETTINGS.test(settings) || PATCH_ELSEWHERE.test(ranges + settings))
    return undefined;
  const perPackage = [...manifests.keys()].flatMap((folder) =>
    ["package.json", "pnpm-lock.yaml"].map((name) => path.join(folder, name)),
  );
  const present = perPackage.filter((file) => existsSync(path.join(dir, file)));
  return [...new Set([...present, ...filesMatching(root, dir, [...SETTINGS_FILES, ...LOCK_FILES, ...HELPER_FILES])])];
}

function installScripts({ manifests }: Workspace): string[] {
  return [...manifests.values()].flatMap(({ scripts }) =>
    isJsonObject(scripts) ? texts(INSTALL_SCRIPTS.map((name) => scripts[name] ?? null)) : [],
  );
}

function membersOf(root: string, dir: string): string[] {
  const { packages } = readObject(root, path.join(dir, "pnpm-workspace.yaml"), (text) => parse(text) ?? {});
  const { workspaces } = readManifest(root, dir);
  const patterns = texts(packages ?? (isJsonObject(workspaces) ? workspaces.packages : workspaces));
  const manifestsIn = (globs: string[]): string[] =>
    globs.map((glob) => path.join(glob.replace(/^!/, ""), "package.json"));
  const included = manifestsIn(patterns.filter((glob) => !glob.startsWith("!")));
  const excluded = manifestsIn(patterns.filter((glob) => glob.startsWith("!")));
  return filesMatching(root, dir, included, excluded)
    .map((file) => path.dirname(file))
    .filter((folder) => folder !== ".");
}

function readManifest(root: string, dir: string): JsonObject {
  return readObject(root, path.join(dir, "package.json"), JSON.parse);
}

function readObject(root: string, file: string, parseText: (text: string) => unknown): JsonObject {
  try {
    const content = parseText(readText(file) || "{}");
    if (isJsonObject(content)) return content;
    throw new Error("it is not an object");
  } catch (cause) {
    const message = `${path.relative(root, file)} cannot be read: ${messageOf(cause)}`;
    throw new StackFailure("own", "InstallFailed", message, { cause });
  }
}

function texts(list: Json | undefined): string[] {
  return Array.isArray(list) ? list.filter((item) => typeof item === "string") : [];
}
