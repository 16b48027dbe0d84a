// The import rules of docs/architecture.md, as an ESLint rule.
import path from "node:path";

const root = path.dirname(import.meta.dirname);

// The first row whose folder holds a file applies to it. `packages` limits a pure folder to those that do no I/O.
const rows = [
  { folder: "sdk/naming/", imports: [], packages: ["node:crypto"] },
  { folder: "sdk/", imports: [] },
  { folder: "lib/model/", imports: [], packages: ["zod", "croner", "node:crypto"] },
  { folder: "lib/", imports: [] },
  { folder: "proto/", imports: ["lib/model/"] },
  { folder: "hub/plan/", imports: ["lib/model/", "hub/rollout/"], packages: [] },
  { folder: "hub/rollout/", imports: ["lib/model/", "hub/plan/"], packages: [] },
  { folder: "hub/dashboard/", imports: ["lib/model/"] },
  { folder: "hub/", imports: ["lib/", "proto/"] },
  { folder: "agent/", imports: ["lib/", "proto/"] },
  { folder: "provider/fields/", imports: ["lib/model/"], packages: [] },
  { folder: "provider/", imports: ["lib/"] },
  { folder: "lab/", imports: ["lib/", "proto/"] },
  { folder: "cli/", imports: ["lib/", "proto/"], lazily: /^(hub|agent|agent\/host|lab)\/main\.ts$/ },
];

function refusal(file, specifier, isLazy) {
  const row = rows.find(({ folder }) => file.startsWith(folder));
  if (!row) return undefined;
  if (!specifier.startsWith(".")) {
    const allowed = row.packages?.includes(specifier) ?? true;
    return allowed ? undefined : `${row.folder} is pure, and may not import ${specifier}.`;
  }
  const target = path.posix.join(path.posix.dirname(file), specifier);
  if ([row.folder, ...row.imports].some((folder) => target.startsWith(folder))) return undefined;
  if (row.lazily?.test(target))
    return isLazy ? undefined : `Load ${target} with import(), so that start-up stays fast.`;
  return `${row.folder} may not import ${target}.`;
}

export const layers = {
  meta: { type: "problem", schema: [] },
  create(context) {
    const file = path.relative(root, context.filename).replaceAll(path.sep, "/");
    const check = (node) => {
      if (typeof node.source?.value !== "string") return;
      const isLazy = node.type === "ImportExpression" || node.importKind === "type";
      const message = refusal(file, node.source.value, isLazy);
      if (message) context.report({ node, message });
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
  },
};
