// What Glob and Grep share: a folder to look in, and a filter that lets out only the files that the task may read.
import { posix } from "node:path";
import { decide } from "../../../core/policy/decide.js";
import { matchesWhole } from "../../../core/policy/glob.js";
import { shellWord } from "../../../core/protocol/names.js";
import { UsageError } from "../../../core/util/errors.js";
import { clip } from "../../../core/util/text.js";
import type { Sandbox } from "../../../sandbox/sandbox.js";
import type { Task } from "../../task/task.js";
import { inWorkspace } from "../paths.js";
import { ToolError } from "../tool.js";
import { type Engine, git, ripgrep } from "./engines.js";

const TIMEOUT_MS = 60_000;
const MAX_BYTES = 8_000_000;
const CLOSED_PIPE = 141;

export const SKIPPED = "Files that git ignores are skipped, unless path names their folder.";

/** A test for paths, from globs that a model wrote. */
export function globTest(globs: string[]): (path: string) => boolean {
  try {
    return matchesWhole(globs);
  } catch (error) {
    throw error instanceof UsageError ? new ToolError(error.message) : error;
  }
}

export class Search {
  /** Some output was too long to take in. */
  partial = false;

  static async in(task: Task, tool: string, folder: string): Promise<Search> {
    const sandbox = await task.box.sandbox();
    const program = await sandbox.ripgrep();
    return new Search(task, tool, sandbox, folder, program ? ripgrep(program) : git);
  }

  private constructor(
    private readonly task: Task,
    private readonly tool: string,
    private readonly sandbox: Sandbox,
    private readonly folder: string,
    readonly engine: Engine,
  ) {}

  /** A file's path as the model and the grant know it, from its path in the folder. */
  readonly pathOf = (file: string): string => inWorkspace(this.sandbox.root, posix.join(this.folder, file));

  /** The files that a command names and `wanted` accepts, in order, as paths in the folder. */
  async files(command: string, wanted: (file: string) => boolean): Promise<string[]> {
    const probe = this.folder === this.sandbox.root ? "" : "git check-ignore -q . 2>/dev/null && ignored=1";
    const names = (await this.run(`ignored=; ${probe}\n${command}`)).split("\0").slice(0, -1);
    const files = [...new Set(names.map((name) => name.replace(/^\.\//, "")))].filter(wanted).sort();
    return this.#permitted(files.filter((file) => !this.task.access.hidden(this.pathOf(file))));
  }

  async run(command: string): Promise<string> {
    const script = `cd -- ${shellWord(this.folder)} || exit 2; set -o pipefail; {\n${command}\n} | head -c ${MAX_BYTES}`;
    const options = { timeoutMs: TIMEOUT_MS, signal: this.task.signal, separateStderr: true };
    const { exit, timedOut, output, stderr } = await this.sandbox.run(script, options);
    if (timedOut) throw new ToolError(`The search took over ${TIMEOUT_MS / 1000} s. Give it a narrower path.`);
    if (exit > 1 && output === "" && stderr.trim() !== "") {
      const complaint = clip(stderr.trim(), 1000);
      throw new ToolError(`${complaint}\nCheck path, type and pattern. In a regex, escape a literal ( [ { with \\.`);
    }
    if (exit > 2 && exit !== CLOSED_PIPE)
      throw new ToolError(`The search ended with status ${exit}. Narrow it, or use Bash.`);
    this.partial ||= Buffer.byteLength(output) >= MAX_BYTES;
    return output;
  }

  get notes(): string[] {
    return this.partial ? ["There was too much to take in, and some is missing. Narrow the search."] : [];
  }

  /** The folder has passed its rules. A file in it that has a stricter one must be asked for by name. */
  async #permitted(files: string[]): Promise<string[]> {
    const judge = (some: string[]) =>
      decide(this.task.grant, { tool: this.tool, input: {}, reads: some.map(this.pathOf) });
    if (files.length === 0 || (await judge(files)).effect === "allow") return files;
    const passed = await judge(["."]);
    const decisions = await Promise.all(files.map((file) => judge([file])));
    return files.filter((_, index) => decisions[index]?.effect === "allow" || decisions[index]?.rule === passed.rule);
  }
}
