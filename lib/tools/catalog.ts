import { condaPackage } from "./conda.ts";
import { debianPackage } from "./debian.ts";
import { makersDownload } from "./download.ts";
import { goBuild } from "./go-build.ts";
import type { Tool } from "./tool.ts";
import { MINIMUM_NODE } from "./versions.ts";

const KUBERNETES = "1.34.3";
// These four name what the go.mod files under tools/ pin: change them together.
const PULUMI = "3.277.0";
const PULUMI_KUBERNETES = "4.25.0";
const PULUMI_YAML = "1.25.0";
const PULUMI_DOTNET = "3.107.1";

const PROVIDER_MODULE = "github.com/pulumi/pulumi-kubernetes/provider/v4";
const DOTNET_HOST_MODULE = "github.com/pulumi/pulumi-dotnet/pulumi-language-dotnet/v3";
const goPlatform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

/** The CLI, with the makers' language hosts beside it. */
const pulumiRelease = makersDownload({
  url: `https://get.pulumi.com/releases/sdk/pulumi-v${PULUMI}-${process.platform}-${process.arch}.tar.gz`,
  strip: 1,
});

export const catalog = {
  node: {
    title: "Node.js",
    version: "24.16.0",
    executables: { node: ["node"], npm: ["npm"], npx: ["npx"] },
    minimum: { version: MINIMUM_NODE, args: ["--version"] },
    sources: [condaPackage("nodejs")],
  },
  redis: {
    title: "Valkey (Redis)",
    version: "9.1.0",
    executables: { "redis-server": ["valkey-server", "redis-server"] },
    minimum: { version: "6.2.0", args: ["--version"] },
    sources: [condaPackage("valkey-server")],
  },
  etcd: {
    title: "etcd",
    version: "3.4.16",
    executables: { etcd: ["etcd"] },
    minimum: { version: "3.4.0", args: ["--version"] },
    sources: [condaPackage("etcd")],
  },
  kubernetes: {
    title: "the Kubernetes control plane",
    version: KUBERNETES,
    executables: {
      "kube-apiserver": ["kube-apiserver"],
      "kube-controller-manager": ["kube-controller-manager"],
      "kube-scheduler": ["kube-scheduler"],
    },
    minimum: { version: "1.30.0", args: ["--version"] },
    sources: [condaPackage("kubernetes-server")],
  },
  kubectl: {
    title: "kubectl",
    version: KUBERNETES,
    executables: { kubectl: ["kubectl"] },
    minimum: { version: "1.30.0", args: ["version", "--client"] },
    sources: [condaPackage("kubernetes-client")],
  },
  helm: {
    title: "Helm",
    version: "4.2.0",
    executables: { helm: ["helm"] },
    // From this one on, Helm has both client-side and server-side apply.
    minimum: { version: "4.0.0", args: ["version", "--short"] },
    sources: [condaPackage("kubernetes-helm")],
  },
  pulumi: {
    title: "the Pulumi CLI",
    version: PULUMI,
    executables: { pulumi: ["pulumi"] },
    minimum: { version: "3.217.0", args: ["version"] },
    sources: [
      pulumiRelease,
      goBuild({
        pins: "pulumi",
        main: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        versionVariable: "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version",
        estimate: "about 5 minutes",
      }),
    ],
  },
  "pulumi-kubernetes": {
    title: "Pulumi's Kubernetes provider",
    version: PULUMI_KUBERNETES,
    executables: { "pulumi-resource-kubernetes": ["pulumi-resource-kubernetes"] },
    sources: [
      makersDownload({
        url: `https://get.pulumi.com/releases/plugins/pulumi-resource-kubernetes-v${PULUMI_KUBERNETES}-${goPlatform}.tar.gz`,
      }),
      goBuild({
        pins: "plugins",
        main: "./kubernetes",
        versionVariable: `${PROVIDER_MODULE}/pkg/version.Version`,
        embeds: { module: PROVIDER_MODULE, file: "cmd/pulumi-resource-kubernetes/schema.json" },
        estimate: "about 6 minutes",
      }),
    ],
  },
  "pulumi-yaml": {
    title: "Pulumi's YAML host",
    version: PULUMI_YAML,
    executables: { "pulumi-language-yaml": ["pulumi-language-yaml"] },
    sources: [
      makersDownload({
        url: `https://github.com/pulumi/pulumi-yaml/releases/download/v${PULUMI_YAML}/pulumi-language-yaml-v${PULUMI_YAML}-${goPlatform}.tar.gz`,
      }),
      goBuild({
        pins: "plugins",
        main: "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml",
        versionVariable: "github.com/pulumi/pulumi-yaml/pkg/version.Version",
        estimate: "under a minute",
      }),
    ],
  },
  "pulumi-python": {
    title: "Pulumi's Python host",
    version: "3.125.0",
    executables: {
      "pulumi-language-python": ["pulumi-language-python"],
      "pulumi-language-python-exec": ["pulumi-language-python-exec"],
      "pulumi-resource-pulumi-python": ["pulumi-resource-pulumi-python"],
    },
    // It depends on a Pulumi CLI that is too old.
    sources: [condaPackage("pulumi-sdk-python", { isAlone: true })],
  },
  "pulumi-go": {
    title: "Pulumi's Go host",
    version: PULUMI,
    executables: { "pulumi-language-go": ["pulumi-language-go"] },
    isOnDemand: true,
    sources: [pulumiRelease],
  },
  "pulumi-dotnet": {
    title: "Pulumi's .NET host",
    version: PULUMI_DOTNET,
    executables: { "pulumi-language-dotnet": ["pulumi-language-dotnet"] },
    sources: [
      makersDownload({
        url: `https://github.com/pulumi/pulumi-dotnet/releases/download/v${PULUMI_DOTNET}/pulumi-language-dotnet-v${PULUMI_DOTNET}-${goPlatform}.tar.gz`,
      }),
      goBuild({
        pins: "dotnet",
        main: DOTNET_HOST_MODULE,
        versionVariable: `${DOTNET_HOST_MODULE}/version.Version`,
        estimate: "under a minute",
      }),
    ],
  },
  python: {
    title: "Python",
    version: "3.13.16",
    executables: { python3: ["python3"] },
    minimum: { version: "3.10.0", args: ["--version"] },
    sources: [condaPackage("python")],
  },
  uv: {
    title: "uv",
    version: "0.12.21",
    executables: { uv: ["uv"] },
    minimum: { version: "0.6.0", args: ["--version"] },
    sources: [condaPackage("uv")],
  },
  poetry: {
    title: "Poetry",
    version: "2.5.1",
    executables: { poetry: ["poetry"] },
    minimum: { version: "1.8.0", args: ["--version"] },
    sources: [condaPackage("poetry")],
  },
  go: {
    title: "Go",
    version: "1.26.3",
    executables: { go: ["go"] },
    // From this one on, Go fetches whichever later version a go.mod asks for.
    minimum: { version: "1.21.0", args: ["version"] },
    sources: [condaPackage("go-nocgo")],
  },
  dotnet: {
    title: "the .NET SDK",
    version: "10.0.401",
    executables: { dotnet: ["dotnet"] },
    minimum: { version: "8.0.0", args: ["--version"] },
    sources: [condaPackage("dotnet-sdk", { binFolder: "lib/dotnet" })],
  },
  ssh: {
    title: "OpenSSH",
    version: "10.5p1",
    executables: { ssh: ["ssh"], "ssh-keygen": ["ssh-keygen"] },
    sources: [condaPackage("openssh")],
  },
  bubblewrap: {
    title: "bubblewrap",
    version: "0.11.1",
    executables: { bwrap: ["bwrap"] },
    minimum: { version: "0.8.0", args: ["--version"] },
    // It exists only for Linux.
    isOnDemand: process.platform !== "linux",
    sources: [condaPackage("bubblewrap")],
  },
  seaweedfs: {
    title: "SeaweedFS",
    version: "4.18",
    executables: { weed: ["weed"] },
    sources: [condaPackage("seaweedfs")],
  },
  actionlint: {
    title: "actionlint",
    version: "1.7.12",
    executables: { actionlint: ["actionlint"] },
    minimum: { version: "1.7.12", args: ["--version"] },
    sources: [condaPackage("actionlint")],
  },
  shellcheck: {
    title: "ShellCheck",
    version: "0.11.0",
    executables: { shellcheck: ["shellcheck"] },
    sources: [condaPackage("shellcheck")],
  },
  promtool: {
    title: "promtool",
    version: "stable",
    executables: { promtool: ["promtool"] },
    sources: [debianPackage("prometheus", "usr/bin/promtool")],
  },
  chromium: {
    title: "Chromium",
    version: "stable",
    executables: { chromium: ["chromium", "chromium-browser", "google-chrome"] },
    sources: [debianPackage("chromium", "usr/lib/chromium/chromium")],
  },
} as const satisfies Record<string, Tool>;

export type ToolName = keyof typeof catalog;

/** What set-up gets. */
export const toolNames = Object.entries<Tool>(catalog).flatMap(([name, tool]) =>
  tool.isOnDemand ? [] : [name as ToolName],
);
