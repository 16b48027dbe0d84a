import { FleetError } from "../model/errors.ts";
import type { ResourceRef } from "../model/references.ts";
import type { GitAccess } from "../model/template.ts";

export type GitCredentials =
  | { kind: "ssh"; privateKey: string; passphrase?: string; knownHosts?: string }
  | { kind: "basic"; userName: string; password: string }
  | { kind: "github-app"; appId: string; installationId: string; privateKey: string };

/** Whatever can read the references of a spec. */
export interface SecretReader {
  resolve(ref: ResourceRef): Promise<string>;
  data(kind: "Secret", name: string): Promise<Record<string, string>>;
}

/** Undefined if the spec gives none, and then git uses whatever this process has. */
export async function readGitCredentials(
  { gitAuth, gitAuthSecret }: GitAccess,
  reader: SecretReader,
): Promise<GitCredentials | undefined> {
  if (gitAuthSecret !== undefined) return fromSecret(gitAuthSecret, await reader.data("Secret", gitAuthSecret));
  const { sshAuth, accessToken, githubApp, basicAuth } = gitAuth ?? {};
  const read = (ref: ResourceRef): Promise<string> => reader.resolve(ref);
  if (sshAuth) {
    const { sshPrivateKey, password, knownHosts } = sshAuth;
    const beside =
      sshPrivateKey.type === "Secret" && sshPrivateKey.secret
        ? await reader.data("Secret", sshPrivateKey.secret.name)
        : {};
    return {
      kind: "ssh",
      privateKey: await read(sshPrivateKey),
      passphrase: password && (await read(password)),
      knownHosts: knownHosts ? await read(knownHosts) : beside.known_hosts,
    };
  }
  if (accessToken) return { kind: "basic", userName: "git", password: await read(accessToken) };
  if (githubApp) {
    return {
      kind: "github-app",
      appId: await read(githubApp.appID),
      installationId: await read(githubApp.installationID),
      privateKey: await read(githubApp.privateKey),
    };
  }
  return (
    basicAuth && { kind: "basic", userName: await read(basicAuth.userName), password: await read(basicAuth.password) }
  );
}

function fromSecret(
  name: string,
  { sshPrivateKey, accessToken, username, password, known_hosts: knownHosts }: Record<string, string>,
): GitCredentials {
  if (sshPrivateKey !== undefined) return { kind: "ssh", privateKey: sshPrivateKey, passphrase: password, knownHosts };
  if (accessToken !== undefined) return { kind: "basic", userName: "git", password: accessToken };
  if (username !== undefined && password !== undefined) return { kind: "basic", userName: username, password };
  throw new FleetError(
    "invalid",
    `Secret ${name} holds no Git credentials. Give it sshPrivateKey, accessToken, or username and password.`,
  );
}
