import { FleetError } from "../../lib/model/errors.ts";
import { isJsonObject, type Json } from "../../lib/model/json.ts";
import type { Operation } from "../fields/json-patch.ts";

/** A JSON patch's operations. Its errors quote nothing, since the patch may be a secret. */
export function readOperations(body: Json | undefined): Operation[] {
  if (!Array.isArray(body)) throw new FleetError("invalid", 'A patch of the type "json" must be a list of operations.');
  return body.map((item, index) => {
    const refuse = (cause: string): never => {
      throw new FleetError("invalid", `patch[${index}] ${cause}.`);
    };
    const { op, value, ...places } = isJsonObject(item) ? item : {};
    const pointer = (name: string): string => {
      const text = places[name];
      return typeof text === "string" && text.startsWith("/")
        ? text
        : refuse(`needs a "${name}" such as /spec/replicas`);
    };
    if (op === "remove") return { op, path: pointer("path") };
    if (op === "move" || op === "copy") return { op, path: pointer("path"), from: pointer("from") };
    if (op !== "add" && op !== "replace" && op !== "test") {
      return refuse('needs an "op": add, remove, replace, move, copy or test');
    }
    return value === undefined ? refuse('needs a "value"') : { op, path: pointer("path"), value };
  });
}
