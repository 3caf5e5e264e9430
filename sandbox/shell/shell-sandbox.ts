// The `Sandbox` of every backend: commands and files, as requests to a pool of shells.
import type { Duplex } from "node:stream";
import { decodeName, shellWord } from "../../core/protocol/names.js";
import type {
  BackgroundOptions,
  CommandOptions,
  CommandResult,
  FileWrite,
  Found,
  Sandbox,
  Scanner,
  StartedCommand,
  StartOptions,
} from "../sandbox.js";
import { runCommand, startCommand } from "./command.js";
import { exportIgnored } from "./export.js";
import { newMark } from "./protocol.js";
import { putFiles, writeStep } from "./put.js";
import type { ShellPool } from "./shell.js";
import { assignments, commandProblem, words } from "./words.js";

/** The parts that differ between backends. */
interface SandboxParts extends Pick<Sandbox, "scanner" | "ripgrep"> {
  shells: ShellPool;
  /** Ends every process of the sandbox and removes its files. Called once. */
  destroy(): Promise<void>;
}

export class ShellSandbox implements Sandbox {
  readonly root: string;
  readonly scanner: Scanner;
  readonly ripgrep: Sandbox["ripgrep"];
  /** Settles once `close` has been called and has finished. */
  readonly closed: Promise<void>;
  readonly #shells: ShellPool;
  #beginClosing = () => {};

  constructor({ shells, scanner, ripgrep, destroy }: SandboxParts) {
    this.root = shells.root;
    this.scanner = scanner;
    this.ripgrep = ripgrep;
    this.#shells = shells;
    this.closed = new Promise<void>((resolve) => {
      this.#beginClosing = resolve;
    }).then(destroy);
  }

  async run(command: string, options: CommandOptions): Promise<CommandResult> {
    const inFolder = { ...options, cwd: options.cwd ?? this.root };
    return (
      refusal(command, inFolder) ?? this.#shells.use((shell) => runCommand(this.#shells, shell, command, inFolder))
    );
  }

  async start(command: string, options: BackgroundOptions): Promise<CommandResult | StartedCommand> {
    const inFolder = { ...options, cwd: options.cwd ?? this.root };
    return refusal(command, inFolder) ?? startCommand(this.#shells, command, inFolder);
  }

  async connect(argv: string[], { log, cwd = this.root, env }: StartOptions): Promise<Duplex> {
    await this.write(log, Buffer.alloc(0));
    const shell = await this.#shells.open();
    const ready = newMark();
    // The program waits for one more byte, so that none of its output arrives with the mark.
    shell.send(
      `enter ${words([cwd, ...assignments(env)])}; printf '%s${ready}' "$BASHPID"; read -r -N 1
      exec 99>&- 2>>${shellWord(log)}; exec -- ${words(argv)}; exit`,
    );
    const group = Number((await shell.readUntil(ready)).toString());
    const stream = shell.detach();
    stream.once("close", () => group > 1 && this.#shells.signal(group, "KILL"));
    stream.write("\n");
    return stream;
  }

  async read(path: string, maxBytes: number): Promise<Found> {
    if (path.includes("\0")) return { real: path, kind: "missing" };
    const reply = await this.#shells.request(`read_path ${shellWord(path)} ${Math.floor(maxBytes)} || :`);
    const pathEnd = reply.indexOf(0);
    const kindEnd = reply.indexOf(0, pathEnd + 1);
    const real = decodeName(reply.subarray(0, pathEnd));
    const kind = reply.toString("latin1", pathEnd + 1, kindEnd);
    if (kind !== "file") return { real, kind: kind === "folder" || kind === "missing" ? kind : "unreadable" };
    const content = reply.subarray(kindEnd + 1);
    if (content.length < maxBytes) return { real, kind, size: content.length, content };
    const size = Number(await this.#shells.request(`stat -c %s -- ${shellWord(real)} || :`));
    return { real, kind, size: Math.max(size || 0, content.length), content };
  }

  async write(path: string, content: Buffer): Promise<void> {
    if (path.includes("\0")) throw new Error("A path cannot hold a NUL character.");
    const { script, input } = writeStep(shellWord(path), content);
    await this.#shells.request(`{ prepare_write ${shellWord(path)} && ${script}; } 2>&1`, { input });
  }

  put(files: FileWrite[]): Promise<void> {
    return putFiles(this.#shells, files);
  }

  exportIgnored(into: string): Promise<string[]> {
    return exportIgnored(this.#shells, into);
  }

  close(): Promise<void> {
    this.#shells.close();
    this.#beginClosing();
    return this.closed;
  }
}

/** The result of a command that no shell can be given. */
function refusal(
  command: string,
  { cwd, separateStderr }: { cwd: string; separateStderr?: boolean },
): CommandResult | undefined {
  const problem = commandProblem(command);
  if (!problem) return undefined;
  const [output, stderr] = separateStderr ? ["", problem] : [problem, ""];
  return { exit: 126, failedStage: 0, lastFailedStage: 0, timedOut: false, output, stderr, cwd };
}
