// Loaded before a program under plain `pulumi up`, if it has not installed the library. Its folder is the user's own, so
// nothing is put there: Node and the compiler are only told that the library is.
import { createRequire, registerHooks } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { LIBRARY, lentLibrary } from "./library.ts";
import { loadCompiler } from "./packages.ts";

const programDir = process.cwd();
const fromProgram = createRequire(path.join(programDir, "index.js"));
const libraryUrl = pathToFileURL(lentLibrary + path.sep).href;

registerHooks({
  resolve(specifier, context, nextResolve) {
    if (specifier === LIBRARY) return { url: `${libraryUrl}dist/index.js`, shortCircuit: true };
    if (!context.parentURL?.startsWith(libraryUrl) || !specifier.startsWith("@pulumi/"))
      return nextResolve(specifier, context);
    return { url: pathToFileURL(fromProgram.resolve(specifier)).href, shortCircuit: true };
  },
});

if (process.env.PULUMI_NODEJS_TYPESCRIPT === "true") showToCompiler(path.join(programDir, "node_modules", LIBRARY));

/** ts-node reads files through the compiler's `sys`. */
function showToCompiler(pretended: string): void {
  const { sys } = loadCompiler(programDir);
  const real = { ...sys };
  const isIn = (folder: string, file: string): boolean => `${file}/`.startsWith(`${folder}/`);
  const lent = (file: string): string => (isIn(pretended, file) ? lentLibrary + file.slice(pretended.length) : file);
  sys.fileExists = (file) => real.fileExists(lent(file));
  sys.readFile = (file, encoding) => real.readFile(lent(file), encoding);
  sys.directoryExists = (folder) => isIn(folder, pretended) || real.directoryExists(lent(folder));
}
