#!/usr/bin/env node
import { launch } from "./launch.js";

const [first = "--help", ...rest] = process.argv.slice(2);
// After an option, any command may follow. scripts/build-bundles.js says what each bundle holds.
const isClient = !/^(-.*|hub|lab|demo)$/.test(first);
const bundle = first === "agent" ? "agent" : isClient ? "client" : "stackfleet";
const isCommand = /^[a-z]+$/.test(first) && !rest.includes("--help") && !rest.includes("-h");

// An agent idles in every cluster, and its children do the work. V8's defaults would trade 70 MB for a little speed.
if (bundle === "agent") {
  const { setFlagsFromString } = await import("node:v8");
  setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1");
}

await launch(bundle, isCommand ? first : "other");
