// The interface that every backend implements. Three ideas make up this folder:
//
//   Sandbox     an isolated place in which a task runs commands and keeps files; a Backend opens them
//   Shell       one of the bash processes in a sandbox that serve the worker's requests (shell/)
//   Workspace   a sandbox together with the checkpoint that its files are known to match (workspace.ts)
import type { Duplex } from "node:stream";
import type { Checkout } from "../core/git/checkout.js";
import type { Entry } from "../core/protocol/checkpoint.js";
import type { Resources } from "../core/protocol/config.js";
import type { Local } from "../core/protocol/local.js";
import type { Env } from "../core/util/places.js";

export type BackendName = "bubblewrap" | "docker";

export interface BackendOptions {
  /** Cordon's state folder. */
  home: string;
  env: Env;
  /** For Docker, where a plan names none. */
  image?: string;
  /** Reports a long wait, such as for an image. */
  notify?(line: string): void;
}

export interface Backend {
  readonly name: BackendName;
  open(plan: SandboxPlan): Promise<Sandbox>;
  /** Names the content of the image that a plan with this `image` would get. */
  imageId?(image?: string): Promise<string>;
  /** Ends every sandbox that it opened and removes their files. */
  close(): Promise<void>;
}

/** A file to put in a workspace, or to delete from it. */
export type FileWrite = { path: string; file: { entry: Entry; content: Buffer } | null };

export interface SandboxPlan {
  run: string;
  task: string;
  /** The workspace's bottom layer, `.git` included. It is shared and never written. */
  checkout: Checkout;
  /** What differs from that layer at the start. */
  files: FileWrite[];
  /** Present on the user's own machine. */
  local?: Local;
  /** Globs to mask in carried folders. The checkout already lacks them. */
  hide: string[];
  /** `hide` matches files of the project, so build output and build caches could hold copies of them. */
  hidesFiles?: boolean;
  /** Folders that `setup` made: where each lies on this machine, by its path in the workspace. */
  prepared: Record<string, string>;
  /** Granted variables. */
  env: Record<string, string>;
  /** Takes each connection made to the sandbox's proxy port. Absent: there is no such port. */
  proxy?: (connection: Duplex) => void;
  /** Whether the proxy lets it reach a host without asking. */
  reaches?(host: string, port: number): boolean;
  /** More ports of the sandbox's loopback, and what takes the connections made to each. */
  ports?: Record<number, (connection: Duplex) => void>;
  image?: string;
  resources: Resources;
}

export interface CommandOptions {
  timeoutMs: number;
  /** Aborting kills the command's process group and rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Default: the workspace, which is also used when this folder is gone. */
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string;
  /** Keep standard error out of `output`. */
  separateStderr?: boolean;
}

export interface StartOptions extends Pick<CommandOptions, "cwd" | "env"> {
  log: string;
}

export interface BackgroundOptions extends StartOptions {
  /** How long it stays in the foreground. Default: not at all. After that its output, and then its status, go to `log`. */
  foregroundMs?: number;
  /** As for `run`, but only while it is in the foreground. */
  signal?: AbortSignal;
}

/** A command that goes on in the background. */
export interface StartedCommand {
  group: number;
  /** What it has printed so far, bounded like a result's. */
  output(): string;
  /** Resolves once its log is whole. Rejects if the sandbox ends first. */
  ended: Promise<CommandResult>;
}

export interface CommandResult {
  /** The shell's own status: 128 + n after signal n, and never 0 after a timeout. */
  exit: number;
  /** The status of the first pipeline stage whose failure the shell overlooked, SIGPIPE aside. Otherwise 0. */
  failedStage: number;
  /** The same for the last pipeline that the shell ran. */
  lastFailedStage: number;
  timedOut: boolean;
  /** Whole up to `MAX_OUTPUT_BYTES`; beyond that, its two ends around a note of what was dropped. */
  output: string;
  stderr: string;
  /** The working folder when the command ended. */
  cwd: string;
}

export const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;

/** Holds saved output and logs inside every sandbox. */
export const OUTPUT_FOLDER = "/tmp/cordon";

/** What lies at a path, after links. `real` is that place, whether or not anything is there. */
export type Found = { real: string } & (
  | { kind: "file"; size: number; content: Buffer }
  | { kind: "folder" | "missing" | "unreadable" }
);

/** Paths are absolute, as seen inside. The task controls whatever comes back, so it is untrusted. */
export interface Sandbox {
  /** The workspace's path inside. */
  readonly root: string;
  /** Runs a bash command in a process group of its own. It returns when the shell does, even if background processes remain. */
  run(command: string, options: CommandOptions): Promise<CommandResult>;
  /** Runs a bash command with no time limit. It resolves when the command has ended or has gone to the background. */
  start(command: string, options: BackgroundOptions): Promise<CommandResult | StartedCommand>;
  /** Starts a program and gives its standard input and output. Its standard error goes to the file `log`. */
  connect(argv: string[], options: StartOptions): Promise<Duplex>;
  /** `content` holds the first `maxBytes`. */
  read(path: string, maxBytes: number): Promise<Found>;
  /** Makes the folders above, and keeps the mode of a file that exists. Rejects with bash's error message. */
  write(path: string, content: Buffer): Promise<void>;
  /** The path of ripgrep inside, or undefined where none can run. */
  ripgrep(): Promise<string | undefined>;
  /** Puts files in the workspace exactly, replacing whatever is in their way and following no link. */
  put(files: FileWrite[]): Promise<void>;
  /** How this backend finds what changed. */
  readonly scanner: Scanner;
  /** Copies the workspace's ignored files into a folder of this machine and names their top paths. For `setup`. */
  exportIgnored(into: string): Promise<string[]>;
  close(): Promise<void>;
}

/** A path that now holds something other than the workspace expected. */
export type ScannedChange = FileWrite | { path: string; tooLarge: true };

/** The files as of the last checkpoint. */
export interface Expected {
  entry(path: string): Entry | null;
  /** The paths at which the checkpoint differs from the checkout. */
  changed: readonly string[];
}

/** Holds a file's content, and gives a way to get it back. By default it stays in memory. */
export type Keep = (content: Buffer) => () => Buffer;

export interface Scanner {
  /** Every path that differs from `expected`. New files that git ignores are left out. */
  scan(expected: Expected, keep?: Keep): Promise<ScannedChange[]>;
}

/** The sandbox ended while it was in use, as after `kill -9 -1` or running out of memory. */
export class SandboxDied extends Error {
  override readonly name = "SandboxDied";

  constructor(
    message: string,
    /** Completes "The sandbox died, …". */
    readonly why = "perhaps of running out of memory or of a signal to its shell",
  ) {
    super(message);
  }
}

/** The project's `setup` command or one of its services failed. The message ends with its output, in which granted values are masked. */
export class SetupFailed extends Error {
  override readonly name = "SetupFailed";
}
