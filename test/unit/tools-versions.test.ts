import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { packageRoot } from "../../lib/platform/installation.ts";
import { toolsFolder } from "../../lib/tools/cache.ts";
import { catalog } from "../../lib/tools/catalog.ts";
import { isAtLeast } from "../../lib/tools/versions.ts";
import { pathWith, toolNames } from "../../lib/tools/tools.ts";

for (const [printed, minimum, expected] of [
  ["v22.22.0", "22.22.0", true],
  ["v22.9.0", "22.22.0", false],
  ["v24.0.0", "22.22.0", true],
  ["v20.99.99", "22.22.0", false],
  ["Valkey server v=9.1.0 sha=00000000:0 malloc=jemalloc-5.3.0", "6.2.0", true],
  ["Redis server v=6.0.16 sha=00000000:0 malloc=jemalloc-7.2.1", "6.2.0", false],
  ["v3.125.0", "3.217.0", false],
  ["command not found", "1.0.0", false],
] as const) {
  test(`"${printed}" is ${expected ? "" : "not "}at least ${minimum}`, () => {
    assert.equal(isAtLeast(printed, minimum), expected);
  });
}

test("the catalog names the versions that the go.mod files pin", () => {
  const pins = (folder: string) => readFileSync(path.join(packageRoot, "tools", folder, "go.mod"), "utf8");
  assert.ok(pins("pulumi").includes(`github.com/pulumi/pulumi/pkg/v3 v${catalog.pulumi.version}`));
  assert.ok(pins("plugins").includes(`github.com/pulumi/pulumi-yaml v${catalog["pulumi-yaml"].version}`));
  assert.ok(pins("dotnet").includes(`pulumi-language-dotnet/v3 v${catalog["pulumi-dotnet"].version}`));
});

test("the cache is the user's, unless a variable says where", () => {
  assert.equal(toolsFolder({ HOME: "/home/a" }), "/home/a/.cache/stackfleet/tools");
  assert.equal(toolsFolder({ HOME: "/home/a", XDG_CACHE_HOME: "/cache" }), "/cache/stackfleet/tools");
  assert.equal(toolsFolder({ XDG_CACHE_HOME: "/cache", STACKFLEET_TOOLS_DIR: "/opt/tools" }), "/opt/tools");
});

test("a folder that is put on PATH moves to its front", () => {
  assert.equal(pathWith(["/new", "/b"], "/a:/b"), "/new:/b:/a");
  assert.equal(pathWith(["/new"], ""), "/new");
});

test("set-up gets what the tests need, and leaves the Go host to the first Go program", () => {
  assert.deepEqual(
    Object.keys(catalog).filter((name) => !(toolNames as string[]).includes(name)),
    ["pulumi-go", ...(process.platform === "linux" ? [] : ["bubblewrap"])],
  );
});
