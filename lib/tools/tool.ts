/** A program that stackfleet runs but does not ship. */
export interface Tool {
  /** How messages name it. */
  title: string;
  /** The pin. It names the tool's folder in the cache. */
  version: string;
  /** For each executable, the file names that it goes by. The first executable is the one asked for its version. */
  executables: Record<string, readonly string[]>;
  /** What a copy on PATH must be to count. Absent for a tool that cannot tell its version: any copy counts. */
  minimum?: { version: string; args: readonly string[] };
  /** No test runs it, so set-up leaves it to the first command that needs it. */
  isOnDemand?: boolean;
  /** In order of choice. */
  sources: readonly Source[];
}

/** One way to get a tool. */
export interface Source {
  /** Leaves the tool's executables in `bin/` of the attempt's folder, or throws the reason why it cannot. */
  install(attempt: Attempt): Promise<void>;
  /** What a person could do to make this source work, as the end of a sentence. */
  remedy: string;
}

export interface Attempt {
  tool: Tool;
  /** Holds only an empty `bin/`, and is never moved: conda writes its path into what it installs. */
  folder: string;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal | undefined;
  /** Called once the source knows that it has work to do, with how it does it and how long that tends to take. */
  announce: (how: string, estimate: string) => void;
}
