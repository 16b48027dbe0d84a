// Pulumi's SDK spends most of a run's time on preparing for what few programs do: serializing functions, the Automation API,
// tracing, and hunting leaked promises. Here that work waits until it is needed. What an SDK names otherwise stays as it is.
import type { Session } from "node:inspector";
import { Module } from "node:module";

type Exports = Record<PropertyKey, unknown>;
type Callable = (...parameters: unknown[]) => unknown;
/** Requires what was asked for or, from the same file, another module. */
type Load = (other?: string) => Exports;

const SCOPE = "/node_modules/@pulumi/";

/** What is given in place of `request` to those files of Pulumi's packages that match `by`. */
const STAND_INS: { by: RegExp; request: RegExp; make: (load: Load) => unknown }[] = [
  {
    by: /^pulumi\/runtime\/closure\//,
    request: /^(.*\/typescript-shim|normalize-package-data|execa|upath)$/,
    make: onFirstUse,
  },
  { by: /^pulumi\/automation\//, request: /^(execa|js-yaml|semver|upath|.*\/proto\/language_\w+)$/, make: onFirstUse },
  {
    by: /^pulumi\/cmd\/run\/tracing\.js$/,
    request: /^@opentelemetry\/(?!api$|semantic-conventions$)/,
    make: onFirstCall,
  },
  { by: /^pulumi\/runtime\/closure\/v8(Hooks)?\.js$/, request: /^v8$/, make: withLateFlags },
  { by: /^pulumi\/runtime\/closure\/v8Hooks\.js$/, request: /^inspector$/, make: withLateDebugger },
  { by: /^pulumi\/runtime\//, request: /^\.\/debuggable$/, make: withoutUnreadTraces },
  { by: /^pulumi\/runtime\/rpc\.js$/, request: /^semver$/, make: onFirstUse },
  { by: /^pulumi\/cmd\/run\/index\.js$/, request: /^source-map-support\/register$/, make: withoutPulumisMaps },
  { by: /^kubernetes\/yaml\//, request: /^glob$/, make: onFirstUse },
];

/** Each is done once, before the SDK first inspects a function. */
const preparations: (() => void)[] = [];

export function loadSdkOnDemand(): void {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- It is called on its module below.
  const load = Module.prototype.require;
  Module.prototype.require = function (this: Module, name: string): unknown {
    const file = (this.filename as string | null)?.split(SCOPE).slice(1).at(-1);
    const standIn = file && STAND_INS.find(({ by, request }) => by.test(file) && request.test(name));
    if (!standIn) return load.call(this, name);
    let loaded: Exports | undefined;
    return standIn.make((other) =>
      other === undefined ? (loaded ??= load.call(this, name) as Exports) : (load.call(this, other) as Exports),
    );
  };
}

/** It passes for an ES module, or TypeScript's helpers would copy its members at once. */
function onFirstUse(load: Load): unknown {
  return new Proxy(() => undefined, {
    get: (_target, key) => key === "__esModule" || (key === "default" && !load().__esModule ? load() : load()[key]),
    apply: (_target, self, parameters) => (load() as unknown as Callable).apply(self, parameters as unknown[]),
  });
}

/** For a module of functions and classes, which is taken apart as soon as it is required. */
function onFirstCall(load: Load): unknown {
  const member = (key: PropertyKey): unknown =>
    new Proxy(Object, {
      get: (_target, inner) => (load()[key] as Exports)[inner],
      apply: (_target, self, parameters) => (load()[key] as Callable).apply(self, parameters as unknown[]),
      construct: (_target, parameters) => Reflect.construct(load()[key] as Callable, parameters) as object,
    });
  return new Proxy({}, { get: (_target, key) => key === "__esModule" || member(key) });
}

/** Once a flag has changed, V8 refuses all cached bytecode, even that of Node's own modules. */
function withLateFlags(load: Load): unknown {
  const setFlagsFromString = (flags: string): void =>
    void preparations.push(() => (load().setFlagsFromString as Callable)(flags));
  return { ...load(), setFlagsFromString };
}

/** A debugger that is enabled late is still told of every script. */
function withLateDebugger(load: Load): unknown {
  class LateSession extends (load().Session as typeof Session) {
    override post(method: string, ...rest: unknown[]): void {
      const post = super.post.bind(this) as Callable;
      if (method === "Debugger.enable" && typeof rest[0] === "function") {
        preparations.push(() => post(method));
        (rest[0] as Callable)(null, {});
        return;
      }
      for (const prepare of preparations.splice(0)) prepare();
      post(method, ...rest);
    }
  }
  return { Session: LateSession };
}

/** Each promise is given a trace through source maps, which only PULUMI_DEBUG_PROMISE_LEAKS shows. */
function withoutUnreadTraces(load: Load): unknown {
  if (process.env.PULUMI_DEBUG_PROMISE_LEAKS) return load();
  function debuggablePromise(...parameters: unknown[]): unknown {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    try {
      return (load().debuggablePromise as Callable)(...parameters);
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
  }
  // Not a copy: the module may be in the midst of loading.
  return Object.create(load(), { debuggablePromise: { value: debuggablePromise } }) as unknown;
}

/** Each resource's trace would have them parsed, only to name TypeScript files that the packages do not hold. */
function withoutPulumisMaps(load: Load): unknown {
  const retrieveFile = (file: string): string | undefined => (file.includes(SCOPE) ? "// no source map" : undefined);
  (load("source-map-support").install as Callable)({ retrieveFile });
  return load();
}
