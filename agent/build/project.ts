import { existsSync, realpathSync, statSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { parse, parseDocument, type Document } from "yaml";
import * as z from "zod";
import { messageOf } from "../../lib/model/errors.ts";
import { MAX_MANIFEST_MIB, MIB } from "../../lib/model/limits.ts";
import { StackFailure } from "../schedule/runner.ts";
import { isInside, readText } from "./files.ts";

const PROJECT_FILES = ["Pulumi.yaml", "Pulumi.yml"];

// A key with nothing after it is as good as absent.
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const runtimeOptions = z
  .object({
    typescript: z.boolean().nullish(),
    tsconfig: text,
    packagemanager: text,
    toolchain: text,
    /** In a build only: what `toolchain` was in the source. */
    installedWith: text,
    virtualenv: text,
    binary: text,
  })
  .partial();
const projectFile = z.object({
  name: z.string().regex(/^(?!\.+$)[-\w.]{1,100}$/, "expected letters, digits, hyphens, underscores and dots"),
  runtime: z.union([z.string(), z.object({ name: z.string(), options: runtimeOptions.nullish() })]),
  main: z.string().nullish(),
  stackConfigDir: z.string().nullish(),
  /** As text, it is the older name of `stackConfigDir`. */
  config: z.unknown().optional(),
  backend: z.object({ url: z.string().optional() }).nullish(),
});

/** What the agent needs of a Pulumi.yaml. Its folders are relative to the source's root, and inside it. */
export interface Project {
  name: string;
  runtime: string;
  options: z.infer<typeof runtimeOptions>;
  backend?: string;
  dir: string;
  programDir: string;
  /** A file in `programDir`, or ".". */
  entryPoint: string;
  configDir: string;
  /** Of the project's file, and so of its stacks' files. */
  extension: string;
}

export function readProject(root: string, repoDir = ""): Project {
  const dir = pathInside(root, repoDir, "repoDir");
  const fileName = PROJECT_FILES.find((name) => existsSync(path.join(root, dir, name)));
  if (fileName === undefined) {
    const place = dir === "" ? "at its root" : `in ${dir}`;
    throw invalid(`The source has no Pulumi.yaml ${place}. Name the project's folder with repoDir.`);
  }
  const { name, runtime, main, stackConfigDir, config, backend } = parseProjectFile(root, path.join(dir, fileName));
  const named = (field: string, relative: string): string => {
    if (!path.isAbsolute(relative)) return pathInside(root, path.join(dir, relative), `Pulumi.yaml's ${field}`);
    throw invalid(`Pulumi.yaml's ${field} names ${relative}, which is outside the source.`);
  };
  const mainPath = named("main", main ?? "");
  const mainIsFile = statSync(path.join(root, mainPath)).isFile();
  return {
    name,
    runtime: typeof runtime === "string" ? runtime : runtime.name,
    options: (typeof runtime === "string" ? undefined : runtime.options) ?? {},
    backend: backend?.url || undefined,
    dir,
    programDir: mainIsFile ? path.dirname(mainPath) : mainPath,
    entryPoint: mainIsFile ? path.basename(mainPath) : ".",
    configDir:
      typeof config === "string" && config ? named("config", config) : named("stackConfigDir", stackConfigDir ?? ""),
    extension: path.extname(fileName),
  };
}

/** The project's file in `root`, which is a source or a copy of one. */
export function readProjectDocument(root: string, project: Project): Document {
  return parseDocument(readText(projectFileIn(root, project)));
}

/** Changes the runtime's options in a copy of the source. Undefined removes one. */
export async function setRuntimeOptions(
  root: string,
  project: Project,
  changes: Record<string, string | undefined>,
): Promise<void> {
  const document = readProjectDocument(root, project);
  const { runtime } = document.toJS() as { runtime: { options?: object } };
  document.set("runtime", document.createNode({ name: project.runtime, options: { ...runtime.options, ...changes } }));
  // It may be a link, which must not be written through.
  await rm(projectFileIn(root, project));
  await writeFile(projectFileIn(root, project), document.toString());
}

function projectFileIn(root: string, { dir, extension }: Project): string {
  return path.join(root, dir, `Pulumi${extension}`);
}

function parseProjectFile(root: string, file: string): z.infer<typeof projectFile> {
  if (statSync(path.join(root, file)).size > MAX_MANIFEST_MIB * MIB)
    throw invalid(`${file} is larger than ${MAX_MANIFEST_MIB} MiB. Put large values in files of their own.`);
  let content: unknown;
  try {
    content = parse(readText(root, file), { logLevel: "error" });
  } catch (error) {
    throw invalid(`${file} is not valid YAML: ${messageOf(error).replace(/:?\n.*/s, "")}`);
  }
  const parsed = projectFile.safeParse(content);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map((issue) => [...issue.path, ` ${issue.message}`].join(":").trim());
  throw invalid(`${file} is not a Pulumi project. ${problems.join(". ")}.`);
}

/** Resolves links too: the agent writes into these folders. */
function pathInside(root: string, relative: string, field: string): string {
  const target = path.join(root, relative);
  const outside = invalid(`${field} names ${relative}, which is outside the source.`);
  // Before the path is looked at, so that the answer does not tell what exists elsewhere.
  if (path.join(".", relative).split(path.sep)[0] === "..") throw outside;
  if (!existsSync(target)) throw invalid(`${field} names ${relative}, which is not in the source.`);
  if (!isInside(realpathSync(root), realpathSync(target))) throw outside;
  return path.relative(realpathSync(root), realpathSync(target));
}

export function invalid(message: string): StackFailure {
  return new StackFailure("permanent", "ProjectInvalid", message);
}
