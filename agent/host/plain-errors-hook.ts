// Loaded before every program. Pulumi's SDK has an uncaught error's trace coloured, and Node 24 then loops for a minute on
// a frame such as `node_modules/@pulumi/output.ts:1:1`, which the SDK's source maps give. No log shows colours anyway.
import type { InspectOptions } from "node:util";

// An import would load all its lazy members.
const util = process.getBuiltinModule("node:util");

util.inspect = new Proxy(util.inspect, {
  apply(inspect, _this, args: [value: unknown, options?: InspectOptions]): string {
    const [value, options] = args;
    return options?.colors ? inspect(value, { ...options, colors: false }) : inspect(...args);
  },
});
