// Manifests as objects. It needs no tools.
import { API_VERSION } from "../../lib/model/manifests.ts";

/** The first region is its home. */
export function customer(name: string, regions: string[], spec: object = {}, labels?: Record<string, string>) {
  return {
    apiVersion: API_VERSION,
    kind: "Customer",
    metadata: { name, labels },
    spec: { regions, homeRegion: regions[0], ...spec },
  };
}

export function stackSet(name: string, template: object, spec: object = {}) {
  return { apiVersion: API_VERSION, kind: "StackSet", metadata: { name }, spec: { template, ...spec } };
}

/** A set whose source needs no look-up, for tests in which no program is run. */
export function pinnedSet(name: string, template: object = {}, spec: object = {}) {
  return stackSet(
    name,
    { projectRepo: `https://git.example.com/${name}.git`, commit: "a".repeat(40), ...template },
    spec,
  );
}

export function pulumiStack(name: string, spec: object, metadata: object = {}) {
  return {
    apiVersion: "pulumi.com/v1",
    kind: "Stack",
    metadata: { name, ...metadata },
    spec: { stack: name, ...spec },
  };
}

export function pulumiProgram(name: string, program: object, metadata: object = {}) {
  return { apiVersion: "pulumi.com/v1", kind: "Program", metadata: { name, ...metadata }, program };
}
