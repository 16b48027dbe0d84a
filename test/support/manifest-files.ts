import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { Readable } from "node:stream";
import type { TestContext } from "node:test";
import { loadManifests } from "../../cli/manifests/load.ts";
import { formatMistakes } from "../../cli/manifests/mistake.ts";

export const GIT_SOURCE = "projectRepo: https://git.example.com/shop.git\n    branch: main";

/** `spec` starts on line 5. */
export function customerYaml(name: string, spec = "regions: [us-east-1]"): string {
  return `apiVersion: stackfleet.dev/v1\nkind: Customer\nmetadata: { name: ${name} }\nspec:\n  ${spec}\n`;
}

/** `template` starts on line 6. */
export function setYaml(name: string, template = GIT_SOURCE): string {
  return `apiVersion: stackfleet.dev/v1\nkind: StackSet\nmetadata: { name: ${name} }\nspec:\n  template:\n    ${template}\n`;
}

/** `spec` goes on at line 7. */
export function stackYaml(metadata: string, spec = ""): string {
  return `apiVersion: pulumi.com/v1\nkind: Stack\nmetadata: { ${metadata} }\nspec:\n  stack: dev\n  programRef: { name: hello }\n  ${spec}\n`;
}

/** `program` starts on line 5. */
export function programYaml(metadata: string, program = "outputs: { a: b }"): string {
  return `apiVersion: pulumi.com/v1\nkind: Program\nmetadata: { ${metadata} }\nprogram:\n  ${program}\n`;
}

/** A folder with these files, removed when the test ends. */
export function folderWith(t: TestContext, files: Record<string, string | Buffer>): string {
  const folder = realpathSync(mkdtempSync(path.join(tmpdir(), "stackfleet-manifests-")));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
  return folder;
}

/** Loads as `apply` does. Messages come without the name of `folder`. */
export async function load(folder: string, names: string[] = ["."], stdin: string | Buffer = "", namespace?: string) {
  const inputs = names.map((name) => (name === "-" ? name : path.join(folder, name)));
  const loaded = await loadManifests(inputs, {
    stdin: Readable.from([Buffer.from(stdin)]),
    packSources: true,
    namespace,
  });
  const shorten = (line: string) => line.replaceAll(folder + path.sep, "");
  return {
    manifests: loaded.manifests.map(({ manifest }) => manifest),
    names: loaded.manifests.map(({ manifest }) => manifest.metadata.name),
    specs: loaded.manifests.map(({ manifest }) => (manifest.kind === "Program" ? manifest.program : manifest.spec)),
    archives: loaded.manifests.flatMap(({ archives }) => [...archives.values()]),
    mistakes: formatMistakes(loaded.mistakes).map(shorten),
    skipped: formatMistakes(loaded.skipped).map(shorten),
    warnings: formatMistakes(loaded.warnings).map(shorten),
  };
}

export function loadText(text: string | Buffer, namespace?: string) {
  return load(process.cwd(), ["-"], text, namespace);
}
