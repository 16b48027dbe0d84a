export { regionalName, type NameOptions, type NameRule } from "./naming/index.ts";
export { placement, type Placement } from "./placement.ts";
export type { Region, RegionsOptions } from "./regions/declaration.ts";
export { forEachRegion, type RegionScope } from "./regions/for-each-region.ts";
export { Provider, type ProviderArgs } from "./objects/provider.ts";
export { ObjectApply, ObjectPatch } from "./objects/resources.ts";
export type { ObjectApplyArgs, ObjectPatchArgs, ObjectRef, TargetArgs, WaitArgs } from "./objects/resources.ts";
