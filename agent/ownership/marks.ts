// Keeps Pulumi from deleting an object, by `retainOnDelete` in the state.
import type { Site } from "../run/lay-out.ts";
import { OpenState } from "../run/open-state.ts";
import type { StateResource } from "../run/resources.ts";
import type { ActiveRun } from "../schedule/runner.ts";

/**
 * Tells the agent's `retainOnDelete` from the program's. As a source position it has the same life: the program's next
 * registration of the resource overwrites both, and nothing else does.
 */
const MARK = "stackfleet:spared-for-another-stack";

export function isMarked({ sourcePosition }: StateResource): boolean {
  return sourcePosition === MARK;
}

/** Marks that a failed run has left are taken off, or their objects would outlive the last stack that claims them. */
export function withMarks(resources: StateResource[], isSpared: (resource: StateResource) => boolean): StateResource[] {
  return resources.map((resource) => {
    if (resource.retainOnDelete && !isMarked(resource)) return resource;
    if (isSpared(resource)) return { ...resource, retainOnDelete: true, sourcePosition: MARK };
    return isMarked(resource) ? { ...resource, retainOnDelete: undefined, sourcePosition: undefined } : resource;
  });
}

/** The state must have no pending operations. */
export async function writeMarks(
  { cli, projectDir }: Site,
  run: ActiveRun,
  isSpared: (resource: StateResource) => boolean,
): Promise<void> {
  const state = new OpenState(cli, projectDir, run);
  await state.read();
  await state.write(withMarks(state.resources, isSpared));
}
