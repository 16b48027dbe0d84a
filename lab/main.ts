export { runDemo } from "./demo.ts";
export { down, kill, start, up } from "./lifecycle.ts";
export { quote } from "../lib/platform/quote.ts";
export { shellExports } from "./shell.ts";
export { openLab } from "./state.ts";
