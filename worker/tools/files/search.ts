// Glob and Grep. Both look in a folder, and show only the files that the task may read.

import { posix } from "node:path";
import * as z from "zod";
import { decide } from "../../../core/policy/decide.js";
import { matchesWhole } from "../../../core/policy/glob.js";
import { shellWord } from "../../../core/protocol/names.js";
import { UsageError } from "../../../core/util/errors.js";
import { clip } from "../../../core/util/text.js";
import type { Sandbox } from "../../../sandbox/sandbox.js";
import type { Task } from "../../runtime/task.js";
import { defineTool, inWorkspace, ToolError } from "../tool.js";
import { requireFile, resolvePath } from "./paths.js";
import { git, type Hit, type Query, ripgrep, type SearchProgram } from "./search-programs.js";
import { fillPage } from "./text.js";

const TIMEOUT_MS = 60_000;
const MAX_BYTES = 8_000_000;
const CLOSED_PIPE = 141;

const SKIPPED = "Files that git ignores are skipped, unless path names their folder.";

/** A test for paths, from globs that a model wrote. */
function globTest(globs: string[]): (path: string) => boolean {
  try {
    return matchesWhole(globs);
  } catch (error) {
    throw error instanceof UsageError ? new ToolError(error.message) : error;
  }
}

class Search {
  /** Some output was too long to take in. */
  partial = false;

  static async in(task: Task, tool: string, folder: string): Promise<Search> {
    const sandbox = await task.sandbox.open();
    const program = await sandbox.ripgrep();
    return new Search(task, tool, sandbox, folder, program ? ripgrep(program) : git);
  }

  private constructor(
    private readonly task: Task,
    private readonly tool: string,
    private readonly sandbox: Sandbox,
    private readonly folder: string,
    readonly program: SearchProgram,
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
  #permitted(files: string[]): string[] {
    const judge = (batch: string[]) =>
      decide(this.task.grant, { tool: this.tool, input: {}, reads: batch.map(this.pathOf) });
    if (files.length === 0 || judge(files).effect === "allow") return files;
    const passed = judge(["."]);
    return files.filter((file) => {
      const { effect, rule } = judge([file]);
      return effect === "allow" || rule === passed.rule;
    });
  }
}

const MAX_FILES = 300;

const GlobInput = z.object({ pattern: z.string().min(1), path: z.string().optional() });

export const glob = defineTool({
  name: "Glob",
  description:
    "Lists the files whose paths match a glob, such as src/**/*.{ts,tsx}. * stays in one folder and ** crosses " +
    "folders. path is the folder to start from. Skips what git ignores.",
  input: GlobInput,
  readOnly: true,
  access: (input) => ({ reads: [split(input).folder] }),
  async run(input, context) {
    const { task } = context;
    const { folder, rest } = split(input);
    const target = await resolvePath(context, { tool: "Glob", path: folder, to: "reads" }, 0);
    if (target.kind === "missing") return { text: "No files match.", notes: [`${target.path} does not exist.`] };
    if (target.kind !== "folder") throw new ToolError(`${target.path} is not a folder. To see a file, use Read.`);

    const search = await Search.in(task, "Glob", target.real);
    const files = await search.files(search.program.list(), globTest([rest]));
    if (files.length === 0) {
      const deeper = rest.includes("**") ? "" : `For any depth, use **/${rest}. `;
      return { text: "No files match.", notes: [deeper + SKIPPED, ...search.notes] };
    }
    const page = fillPage(files.slice(0, MAX_FILES), search.pathOf);
    const more = `These are the first ${page.length} of ${files.length} files. Narrow the pattern or the path.`;
    return { text: page.join("\n"), notes: [...(page.length < files.length ? [more] : []), ...search.notes] };
  },
});

/** The plain folders at the start of a pattern say where to look, which may be outside `path` or ignored. */
function split({ pattern, path }: z.infer<typeof GlobInput>): { folder: string; rest: string } {
  const whole = pattern.endsWith("/") ? `${pattern}**` : pattern;
  const start = /^(?:[^*?[\]{}\\/]*\/)*/.exec(whole)?.[0] ?? "";
  return { folder: posix.join(start.startsWith("/") ? "/" : path || ".", start, "."), rest: whole.slice(start.length) };
}

const DEFAULT_LIMIT = 250;
const LINE_CHARS = 500;
const FILES_AT_ONCE = 100;

const amount = z.int().min(0).optional();
const flag = z.boolean().optional();

const GrepInput = z.object({
  pattern: z.string().min(1),
  path: z.string().optional(),
  glob: z.string().optional(),
  type: z.string().optional(),
  output_mode: z.enum(["content", "files_with_matches", "count"]).optional(),
  "-A": amount,
  "-B": amount,
  "-C": amount,
  context: amount,
  "-n": flag,
  "-i": flag,
  "-o": flag,
  head_limit: amount,
  offset: amount,
  multiline: flag,
});
type GrepInput = z.infer<typeof GrepInput>;

export const grep = defineTool({
  name: "Grep",
  description:
    "Searches file contents for a regex (ripgrep syntax). Gives the matching files; for the lines, set output_mode " +
    "to content. Narrow it with path, glob (*.ts) or type (py). head_limit (250) and offset page the results. " +
    "Skips what git ignores.",
  input: GrepInput,
  readOnly: true,
  access: ({ path }) => ({ reads: [path || "."] }),
  async run(input, context) {
    const { task } = context;
    const target = await resolvePath(context, { tool: "Grep", path: input.path || ".", to: "reads" }, 0);
    if (target.kind === "missing" || target.kind === "unreadable") requireFile(target);
    const one = target.kind === "file" ? posix.basename(target.real) : undefined;
    const search = await Search.in(task, "Grep", one ? posix.dirname(target.real) : target.real);
    if (input.multiline && search.program === git) {
      throw new ToolError("This sandbox cannot run ripgrep, which multiline needs. Match one line and add -A.");
    }

    const query = queryOf(input);
    const files = one ? [one] : await search.files(search.program.matching(query), globFilter(input.glob, search));
    const { offset = 0, head_limit = DEFAULT_LIMIT, output_mode: mode = "files_with_matches" } = input;
    // No page has room for more, so "no limit" need not read more either.
    const end = offset + (head_limit || 10_000);
    const rows =
      mode === "content"
        ? await inBatches(files, end, async (batch) => {
            const hits = search.program.hits(await search.run(search.program.lines(query, batch)));
            return rowsOf(hits, input, query, search, task.mask);
          })
        : mode === "count" || one
          ? await inBatches(files, end, (batch) => counts(search, query, batch, mode === "count"))
          : files.map(search.pathOf);

    if (rows.length === 0) {
      const spans = !input.multiline && /\n|\\n/.test(input.pattern) ? ["To match across lines, set multiline."] : [];
      return { text: "No matches.", notes: [...spans, ...(one ? [] : [SKIPPED]), ...search.notes] };
    }
    if (rows.length <= offset) throw new ToolError(`The results end at ${rows.length}. Use a lower offset.`);
    const page = fillPage(rows.slice(offset, end), (row) => row);
    const next = offset + page.length;
    const more = next < rows.length ? [`There is more. Narrow the search, or go on with offset ${next}.`] : [];
    return { text: page.join("\n").replace(/^--\n/, ""), notes: [...more, ...search.notes] };
  },
});

function queryOf(input: GrepInput): Query {
  const around = input["-C"] ?? input.context;
  return {
    pattern: input.pattern,
    type: input.type,
    ignoreCase: input["-i"],
    multiline: input.multiline,
    onlyMatching: input["-o"],
    before: input["-B"] ?? around,
    after: input["-A"] ?? around,
  };
}

/** As in ripgrep, a glob without a slash matches at any depth, and `!` excludes. */
function globFilter(text = "", { pathOf }: Search): (file: string) => boolean {
  const globs = text.split(/\s+/).flatMap((part) => (part.includes("{") ? part : part.split(",")));
  const anywhere = (glob: string) => (/\/./.test(glob) ? glob : `**/${glob}`);
  const kept = globs.filter((glob) => /^[^!]/.test(glob)).map(anywhere);
  const dropped = globs.filter((glob) => /^!./.test(glob)).map((glob) => `${anywhere(glob.slice(1))}/**`);
  const [keeps, drops] = [globTest(kept.length > 0 ? kept : ["**"]), globTest(dropped)];
  return (file) => [file, pathOf(file)].some(keeps) && ![file, pathOf(file)].some(drops);
}

/** Reads only as many files as it takes to know that there are more than `enough` rows. */
async function inBatches(files: string[], enough: number, rowsIn: (batch: string[]) => Promise<string[]>) {
  let rows: string[] = [];
  for (let at = 0; at < files.length && rows.length <= enough; at += FILES_AT_ONCE) {
    // Behind `./`, a file named `-` is not standard input.
    rows = rows.concat(await rowsIn(files.slice(at, at + FILES_AT_ONCE).map((file) => `./${file}`)));
  }
  return rows;
}

async function counts(search: Search, query: Query, files: string[], withNumber: boolean): Promise<string[]> {
  const output = await search.run(search.program.counts(query, files));
  const found = output.matchAll(/([^\0]*)\0(\d+)\r?\n/g);
  return Array.from(found, ([, file = "", n]) => search.pathOf(file) + (withNumber ? `:${n}` : "")).sort();
}

function rowsOf(
  hits: Hit[],
  input: GrepInput,
  query: Query,
  { pathOf }: Search,
  mask: (text: string) => string,
): string[] {
  return hits.map(({ path, line, text, context }, index) => {
    const previous = hits[index - 1];
    const apart = (query.before || query.after) && (previous?.path !== path || previous.line < line - 1);
    const shown = clip(mask(text.replace(/\r$/, "")), LINE_CHARS);
    const fields = [pathOf(path), ...(input["-n"] === false ? [] : [line]), shown];
    return (apart ? "--\n" : "") + fields.join(context ? "-" : ":");
  });
}
