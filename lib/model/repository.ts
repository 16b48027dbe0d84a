// Equal for the several ways of writing where one program is.

/** `host/path`, without the transport, the user and `.git`. */
export function repositoryOf(url: string): string {
  return url
    .replace(/^\w+:\/\//, "")
    .replace(/^[^/]*@/, "")
    .replace(/^([^/:]+):(\d+\/)?/, "$1/")
    .replace(/(\.git)?\/*$/, "");
}

/** A `repoDir`, which is empty for the root. */
export function folderOf(repoDir = ""): string {
  return repoDir
    .split("/")
    .filter((part) => part !== "" && part !== ".")
    .join("/");
}
