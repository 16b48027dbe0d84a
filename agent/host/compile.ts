import { existsSync, globSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import type TypeScript from "typescript";
import { isJsonObject, mergePatch, type JsonObject } from "../../lib/model/json.ts";
import { compiledName, findEntryFile } from "./entry.ts";
import { loadCompiler } from "./packages.ts";

export interface CompileRequest {
  /** Nothing is written outside this folder. */
  root: string;
  programDir: string;
  entryPoint: string;
  /** The project's `tsconfig` option. */
  tsconfig?: string;
  /** Types are stripped, and not checked. */
  isUnchecked: boolean;
}

type Compiler = typeof TypeScript;

interface Settings extends Pick<TypeScript.ParsedCommandLine, "options" | "errors"> {
  isTranspileOnly: boolean;
}

/**
 * Writes each TypeScript file's JavaScript beside it, so that `__dirname` is what it is under ts-node, and returns the
 * errors that stop the program from starting. As under ts-node, an error in a file that the entry does not import
 * counts only if that file comes to be loaded.
 */
export function compileProgram({ root, programDir, entryPoint, tsconfig, isUnchecked }: CompileRequest): string {
  const entry = findEntryFile(programDir, entryPoint);
  const files = globSync("**/*.{ts,cts,mts,tsx}", { cwd: programDir, exclude: ["**/node_modules"] });
  const sources = files.map((file) => path.join(programDir, file));
  const roots = entry !== undefined && entry !== compiledName(entry) ? [entry] : [];
  if (sources.length + roots.length === 0) return "";

  const ts = loadCompiler(programDir);
  const configFile = path.resolve(programDir, tsconfig ?? "tsconfig.json");
  if (tsconfig !== undefined && !existsSync(configFile)) return `The project's tsconfig, ${tsconfig}, does not exist.`;
  const { options, errors, isTranspileOnly } = readOptions(ts, configFile);
  const host = cachingHost(ts, options, programDir);
  const format = (diagnostics: readonly TypeScript.Diagnostic[]): string => ts.formatDiagnostics(diagnostics, host);
  if (errors.length > 0) return format(errors);

  const isDeclaration = (file: string): boolean => /\.d\.[cm]?ts$/.test(file);
  const compiled = new Set<string>();
  /** Returns the errors of the files that it has written, each of which throws its own when loaded. */
  function compile(rootNames: string[]): string {
    if (rootNames.length === 0) return "";
    const programOf = (names: string[]): TypeScript.Program =>
      ts.createProgram([...names, ...sources.filter(isDeclaration)], options, host);
    const isToCompile = ({ fileName, isDeclarationFile }: TypeScript.SourceFile): boolean => {
      const name = path.resolve(fileName);
      return !isDeclarationFile && name !== compiledName(name) && !compiled.has(name) && isOwn(name, root);
    };
    // The compiler emits a file that it has reached through node_modules, as a workspace's are, only if that is a root.
    const first = programOf(rootNames);
    const reached = first.getSourceFiles().filter(isToCompile);
    const isWhole = !reached.some((file) => first.isSourceFileFromExternalLibrary(file));
    const program = isWhole ? first : programOf(reached.map(({ fileName }) => fileName));
    let allErrors = "";
    for (const file of program.getSourceFiles().filter(isToCompile)) {
      const name = path.resolve(file.fileName);
      compiled.add(name);
      const typeErrors = options.noCheck || isUnchecked || isTranspileOnly ? [] : program.getSemanticDiagnostics(file);
      const errors = format([...program.getSyntacticDiagnostics(file), ...typeErrors]);
      allErrors += errors;
      const write = (text: string): void => writeBeside(name, text, name === entry);
      if (errors === "") program.emit(file, (_name, text) => write(text));
      else write(`throw new Error(${JSON.stringify(errors)});\n`);
    }
    return allErrors;
  }

  const entryErrors = compile(roots);
  if (entryErrors === "") compile(sources.filter((file) => !isDeclaration(file) && !compiled.has(file)));
  return entryErrors;
}

function readOptions(ts: Compiler, file: string): Settings {
  const read = existsSync(file) ? ts.readConfigFile(file, (name) => ts.sys.readFile(name)) : { config: {} };
  // As ts-node does, this lays its own section of the file over the rest.
  const config = (read.config ?? {}) as JsonObject;
  const tsNode = isJsonObject(config["ts-node"]) ? config["ts-node"] : {};
  const merged = mergePatch(config, { compilerOptions: tsNode.compilerOptions ?? {} });
  const parsed = ts.parseJsonConfigFileContent(merged, ts.sys, path.dirname(file));
  // Which files to compile is not the tsconfig's to say, so its complaints about an empty list do not count.
  const errors = read.error ? [read.error] : parsed.errors.filter(({ code }) => code !== 18002 && code !== 18003);
  const defaultModule = "NodeNext" in ts.ModuleKind ? ts.ModuleKind.NodeNext : undefined;
  const options: TypeScript.CompilerOptions = {
    target: ts.ScriptTarget.ES2020,
    module: defaultModule ?? ts.ModuleKind.CommonJS,
    ...parsed.options,
    inlineSourceMap: true,
    ...(parsed.options.allowImportingTsExtensions && { rewriteRelativeImportExtensions: true }),
  };
  const aboutOutput =
    /^(out(Dir|File)?|rootDir|noEmit(OnError)?|(emitD|d)eclaration.*|composite|incremental|sourceMap)$/;
  const kept = Object.fromEntries(Object.entries(options).filter(([name]) => !aboutOutput.test(name)));
  return { options: kept, errors, isTranspileOnly: tsNode.transpileOnly === true || tsNode.swc === true };
}

/** Parses each file once, however many programs include it. */
function cachingHost(ts: Compiler, options: TypeScript.CompilerOptions, folder: string): TypeScript.CompilerHost {
  const host = ts.createCompilerHost(options);
  const parsed = new Map<string, TypeScript.SourceFile | undefined>();
  return {
    ...host,
    getCurrentDirectory: () => folder,
    // As in tsc. The comments of a provider's types are most of their text, and no check reads them.
    jsDocParsingMode: "JSDocParsingMode" in ts ? ts.JSDocParsingMode.ParseForTypeErrors : undefined,
    getSourceFile(name, ...rest) {
      if (!parsed.has(name)) parsed.set(name, host.getSourceFile(name, ...rest));
      return parsed.get(name);
    },
  };
}

function isOwn(file: string, root: string): boolean {
  const parts = path.relative(root, realpathSync(path.dirname(file))).split(path.sep);
  return !parts.includes("..") && !parts.includes("node_modules");
}

/** A checked-in JavaScript file wins over its TypeScript twin, as under ts-node, unless the twin is the entry. */
function writeBeside(source: string, text: string, isEntry: boolean): void {
  const file = compiledName(source);
  if (existsSync(file) && !isEntry) return;
  rmSync(file, { force: true });
  writeFileSync(file, text);
}
