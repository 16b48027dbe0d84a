// @stackfleet/sdk, for a program that has not installed it.
import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import path from "node:path";
import { packageRoot } from "../../lib/platform/installation.ts";
import { findUp } from "./entry.ts";

export const LIBRARY = "@stackfleet/sdk";

/** The package as `npm pack ./sdk` makes it. Only a checkout that has never been built lacks it. */
export const lentLibrary: string = path.join(packageRoot, "dist", "library");

/**
 * Puts it beside the program's @pulumi/pulumi, in the copy of a source at `root`. It is copied, since through a link the
 * compiler would find the agent's Pulumi packages for it, and not the program's.
 */
export async function lendLibrary(root: string, programDir: string): Promise<void> {
  const holderOf = (name: string): string | undefined => findUp(programDir, path.join("node_modules", name), root);
  const holder = holderOf("@pulumi/pulumi");
  if (holder === undefined || holderOf(LIBRARY) !== undefined || !existsSync(lentLibrary)) return;
  await cp(lentLibrary, path.join(holder, "node_modules", LIBRARY), { recursive: true });
}
