import path from "node:path";
import { build } from "esbuild";

const root = path.dirname(import.meta.dirname);

await build({
  absWorkingDir: path.join(root, "hub", "dashboard"),
  entryPoints: ["main.tsx", "style.css", "index.html"],
  outdir: path.join(root, "dist", "dashboard"),
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  logLevel: "warning",
});
