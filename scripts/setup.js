import { build, installTools } from "./bootstrap.js";

build();
await installTools();
console.error('Ready. Try "npm run demo", or "bin/stackfleet.js --help".');
