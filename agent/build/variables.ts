/** What every package manager reads: proxies, certificate authorities, and the settings of the Git that it starts. */
const COMMON =
  /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE|NETRC|GIT_(CONFIG_\w+|SSH\w*|SSL_\w+|ASKPASS))$/i;
/** `$NAME`, `${NAME}`, and NuGet's `%NAME%`. */
const MENTION = /\$\{?(\w+)|%(\w+)%/g;
/** A file that mentions `$HOME` does not ask for the stack's. */
const NEVER = /^(PATH|HOME|TMPDIR|KUBECONFIG)$/;
const SHORTEST_HIDDEN = 8;

/**
 * The spec's variables that an install would read. It gets no others, so that stacks which differ only in those can
 * share it, and it can carry nothing of one to another.
 */
export function installVariables(variables: NodeJS.ProcessEnv, settings: RegExp, texts: string[]): NodeJS.ProcessEnv {
  const mentioned = new Set(texts.flatMap((text) => [...text.matchAll(MENTION)].map((match) => match[1] ?? match[2])));
  const isRead = (name: string): boolean => COMMON.test(name) || settings.test(name) || mentioned.has(name);
  return pick(variables, (name) => isRead(name) && !NEVER.test(name));
}

export function pick(env: NodeJS.ProcessEnv, isWanted: (name: string) => boolean): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && isWanted(name)));
}

/** A tool's output with the variables' names for their values, and with no credentials in its URLs. */
export function hideVariables(output: string, variables: NodeJS.ProcessEnv): string {
  return Object.entries(variables)
    .flatMap(([name, value = ""]) => [value, encodeURIComponent(value)].map((form) => ({ name, form })))
    .filter(({ form }) => form.length >= SHORTEST_HIDDEN)
    .sort((a, b) => b.form.length - a.form.length)
    .reduce((text, { name, form }) => text.replaceAll(form, () => `$${name}`), output)
    .replaceAll(/(?<=\/\/)[^/\s]+@/g, "");
}
