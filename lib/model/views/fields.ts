// What the schemas of views are made of.
import * as z from "zod";
import type { JsonObject } from "../json.ts";
import { PHASES } from "../report.ts";

export const text = z.string();
export const count = z.int().nonnegative();
export const time = z.iso.datetime();
export const phase = z.enum(PHASES);
export const textMap = z.record(z.string(), z.string());
/** Users' own data, whose shape is theirs. */
export const data = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>;
