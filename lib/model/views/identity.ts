import * as z from "zod";
import { ROLES } from "../roles.ts";
import { text, time } from "./fields.ts";

export const identityViewSchema = z.object({
  name: text,
  role: z.enum(ROLES),
  sets: z.array(text),
  regions: z.array(text),
  secrets: z.array(text),
  expiresAt: time.nullable(),
});
export type IdentityView = z.infer<typeof identityViewSchema>;
