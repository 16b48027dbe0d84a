// Where a Python project says what it depends on.
import { existsSync } from "node:fs";
import path from "node:path";
import { findUp } from "../../host/entry.ts";
import { filesMatching, isInside, readText } from "../files.ts";
import { invalid } from "../project.ts";

const TOOLCHAINS = ["pip", "uv", "poetry"] as const;
const PROJECT_FILES = ["pyproject.toml", "uv.lock", "uv.toml", "poetry.lock", "poetry.toml", ".python-version"];
const INCLUDE = /^\s*(?:-[rc]|--requirement|--constraint)[\s=]*["']?([^\s"'#]+)/gm;
/** A requirement that is a path, or a folder to look for them in. */
const LOCAL_REQUIREMENT =
  /^\s*(-e|--editable|-f|--find-links)?[\s=]*(\.|[\w.-]+\/|[\w.-]+\.(whl|zip|tar\.gz)\b)|^\s*(-e|--editable|-f|--find-links)[\s=]+(?!\S+:\/\/)|^[^#\n]*\bfile:/m;
/** Packages given by their paths, and fields whose values come from other files. */
const LOCAL_SOURCE = /\b(path|workspace|find-links|dynamic)\s*=|\[tool\.uv\.workspace\]|\bfile:|\bpackage\s*=\s*true/;

export interface Dependencies {
  toolchain: (typeof TOOLCHAINS)[number];
  /** What lists them, in `dir`. */
  listedIn: "requirements.txt" | "pyproject.toml";
  dir: string;
  /** Relative to `dir`: the lists, the lock file and the toolchain's settings. */
  files: string[];
  /** Whether an install reads more of the source than `files`. */
  readsSource: boolean;
}

/** The toolchain is the runtime's `toolchain` option, else the one whose lock file there is, else pip. */
export function findDependencies(root: string, programDir: string, option = "auto"): Dependencies {
  const up = (name: string): string | undefined => findUp(programDir, name, root);
  const byLock = up("uv.lock") ? "uv" : up("poetry.lock") ? "poetry" : "pip";
  const toolchain = TOOLCHAINS.find((name) => name === (option === "auto" ? byLock : option));
  if (!toolchain) throw invalid(`The toolchain "${option}" is not supported. Set it to pip, uv or poetry.`);

  const [projectDir, requirementsDir] = [up("pyproject.toml"), up("requirements.txt")];
  // One may hold nothing but a linter's settings.
  const isProject =
    projectDir !== undefined && /^\s*\[(project|tool\.poetry)[\].]/m.test(readText(projectDir, "pyproject.toml"));
  if (isProject && (toolchain !== "pip" || requirementsDir === undefined)) {
    const dir = toolchain === "uv" ? (up("uv.lock") ?? projectDir) : projectDir;
    const text = readText(dir, "pyproject.toml");
    // The project is then itself among what is installed.
    const isPackage =
      toolchain === "poetry" ? !/^\s*package-mode\s*=\s*false/m.test(text) : text.includes("[build-system]");
    const readsSource = toolchain === "pip" || isPackage || dir !== projectDir || LOCAL_SOURCE.test(text);
    return { toolchain, listedIn: "pyproject.toml", dir, files: filesMatching(root, dir, PROJECT_FILES), readsSource };
  }
  if (requirementsDir === undefined) {
    throw invalid("The Python program has no requirements.txt or pyproject.toml. Add one that lists pulumi.");
  }
  return {
    toolchain: toolchain === "uv" ? "uv" : "pip",
    listedIn: "requirements.txt",
    ...followRequirements(root, requirementsDir),
  };
}

function followRequirements(root: string, dir: string): Pick<Dependencies, "dir" | "files" | "readsSource"> {
  // A Set's iterator also visits what is added meanwhile.
  const files = new Set(["requirements.txt"]);
  let readsSource = false;
  for (const file of files) {
    const text = readText(dir, file);
    readsSource ||= LOCAL_REQUIREMENT.test(text) || file.startsWith("..");
    for (const [, included = ""] of text.matchAll(INCLUDE)) {
      const target = path.resolve(dir, path.dirname(file), included);
      if (isInside(root, target) && existsSync(target)) files.add(path.relative(dir, target));
    }
  }
  return { dir, files: [...files], readsSource };
}
