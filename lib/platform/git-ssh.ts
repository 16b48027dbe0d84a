import { access, constants, mkdtemp, open, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { FleetError, messageOf } from "../model/errors.ts";
import { CleanUp } from "./clean-up.ts";
import type { SshKey } from "./git-credentials.ts";
import type { Remote, RemoteAccess } from "./git.ts";
import { runProcess } from "./process.ts";

const ALWAYS = [
  "StrictHostKeyChecking=yes",
  "UpdateHostKeys=no",
  // A shared connection would be let in on another's key.
  "ControlPath=none",
  "ConnectTimeout=15",
  "ServerAliveInterval=15",
  "ServerAliveCountMax=4",
];
const WITH_KEY = [
  "IdentitiesOnly=yes",
  "IdentityAgent=none",
  "PreferredAuthentications=publickey",
  // Batch mode would keep ssh from asking for the passphrase. Only the script below answers, and only once.
  "BatchMode=no",
  "NumberOfPasswordPrompts=1",
];
const ASK_PASSPHRASE = `#!/bin/sh\nprintf '%s\\n' "$STACKFLEET_SSH_PASSPHRASE"\n`;

type SshRemote = Remote & { credentials?: SshKey };

interface Identity {
  file: string;
  env: NodeJS.ProcessEnv;
}

export async function sshAccess(remote: SshRemote, signal: AbortSignal): Promise<RemoteAccess> {
  const { url, credentials } = remote;
  const cleanUp = new CleanUp();
  try {
    const folder = await mkdtemp(path.join(tmpdir(), "stackfleet-ssh-"));
    cleanUp.defer(() => rm(folder, { recursive: true, force: true }));
    const identity = credentials && (await provideKey(credentials, folder, cleanUp));
    const options = [
      ...ALWAYS,
      ...(await hostKeyOptions(remote, folder)),
      ...(identity ? [...WITH_KEY, `IdentityFile=${optionPath(identity.file)}`] : ["BatchMode=yes"]),
      // As an option it would win over the URL's.
      ...(identity && !/^(ssh:\/\/)?[^/]*@/.test(url) ? ["User=git"] : []),
    ];
    const command = (identity ? undefined : process.env.GIT_SSH_COMMAND) ?? "ssh";
    return {
      env: {
        GIT_SSH_COMMAND: [command, ...options.map((option) => `-o ${shellWord(option)}`)].join(" "),
        GIT_SSH_VARIANT: "ssh",
        SSH_ASKPASS_REQUIRE: "never",
        ...identity?.env,
      },
      advise: (output) => adviceOnHost(output, url) ?? adviceOnKey(output, identity, signal),
      close: () => cleanUp.run(),
    };
  } catch (error) {
    await cleanUp.run();
    throw error;
  }
}

/** ssh reads keys only from files. On Linux this one has no name, so not even a SIGKILL leaves it behind. */
async function provideKey(
  { privateKey, passphrase = "" }: SshKey,
  folder: string,
  cleanUp: CleanUp,
): Promise<Identity> {
  let file = path.join(folder, "key");
  const handle = await open(file, "wx", 0o600);
  cleanUp.defer(() => handle.close());
  if (process.platform === "linux") {
    await rm(file);
    file = `/proc/${process.pid}/fd/${handle.fd}`;
  }
  await handle.writeFile(privateKey);
  const ask = path.join(folder, "ask");
  await writeFile(ask, ASK_PASSPHRASE, { mode: 0o700 });
  return { file, env: { SSH_ASKPASS: ask, SSH_ASKPASS_REQUIRE: "force", STACKFLEET_SSH_PASSPHRASE: passphrase } };
}

/** With none, ssh reads the machine's own files. */
async function hostKeyOptions({ credentials, knownHostsFile }: SshRemote, folder: string): Promise<string[]> {
  let file = knownHostsFile && path.resolve(knownHostsFile);
  if (credentials?.knownHosts) await writeFile((file = path.join(folder, "known_hosts")), credentials.knownHosts);
  if (!file) return [];
  await access(file, constants.R_OK).catch((cause: unknown) => {
    throw new FleetError("unavailable", `the file of --known-hosts cannot be read: ${messageOf(cause)}`, { cause });
  });
  return [`UserKnownHostsFile=${optionPath(file)}`, "GlobalKnownHostsFile=/dev/null"];
}

function adviceOnHost(output: string, url: string): string | undefined {
  if (!output.includes("Host key verification failed")) return undefined;
  const { hostname, port } = URL.parse(url.startsWith("ssh://") ? url : `ssh://${url.replace(":", "/")}`) ?? {};
  const scan = `ssh-keyscan ${port ? `-p ${port} ` : ""}${hostname ?? "HOST"}`;
  const fault = /has changed|revoked/i.test(output)
    ? "the server's host key differs from the known one, so this may be another server."
    : "the server's host key is not known.";
  const places = `the auth Secret's "known_hosts", sshAuth.knownHosts or the agent's --known-hosts file`;
  return `${fault} Check what "${scan}" prints against the host's published keys, and put it in ${places}.`;
}

/** ssh passes over a key that it cannot open, so the failure looks the same as a refusal. */
async function adviceOnKey(
  output: string,
  identity: Identity | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (!output.includes("Permission denied (")) return undefined;
  if (!identity) return "the server wants an SSH key. Give one in gitAuth.sshAuth.";
  const env = { PATH: process.env.PATH, ...identity.env };
  const { exitCode, tail } = await runProcess("ssh-keygen", ["-y", "-f", identity.file], { env, signal });
  if (exitCode === 0) return "the server refused the SSH key. Add its public half to the repository's deploy keys.";
  if (!tail.includes("passphrase"))
    return "sshPrivateKey is not a private key that OpenSSH can read. Give the whole file.";
  return 'the SSH key\'s passphrase is missing or wrong. Give it as "password", beside sshPrivateKey.';
}

/** ssh splits an option's value at spaces, and expands `%`. */
function optionPath(file: string): string {
  return `"${file.replaceAll("%", "%%").replaceAll(/["\\]/g, "\\$&")}"`;
}

function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
