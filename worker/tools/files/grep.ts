import { posix } from "node:path";
import * as z from "zod";
import { clip } from "../../../core/util/text.js";
import { defineTool, ToolError } from "../tool.js";
import { git, type Hit, type Query } from "./engines.js";
import { fill } from "./page.js";
import { fileAt, visit } from "./place.js";
import { globTest, Search, SKIPPED } from "./search.js";

const DEFAULT_LIMIT = 250;
const LINE_CHARS = 500;
const FILES_AT_ONCE = 100;

const amount = z.int().min(0).optional();
const flag = z.boolean().optional();

const Input = z.object({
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
type Input = z.infer<typeof Input>;

export const grep = defineTool({
  name: "Grep",
  description:
    "Searches file contents for a regex (ripgrep syntax). Gives the matching files; for the lines, set output_mode " +
    "to content. Narrow it with path, glob (*.ts) or type (py). head_limit (250) and offset page the results. " +
    "Skips what git ignores.",
  input: Input,
  readOnly: true,
  access: ({ path }) => ({ reads: [path || "."] }),
  async run(input, use) {
    const { task } = use;
    const place = await visit(use, { tool: "Grep", path: input.path || ".", to: "reads" }, 0);
    if (place.kind === "missing" || place.kind === "unreadable") fileAt(place);
    const one = place.kind === "file" ? posix.basename(place.real) : undefined;
    const search = await Search.in(task, "Grep", one ? posix.dirname(place.real) : place.real);
    if (input.multiline && search.engine === git) {
      throw new ToolError("This sandbox cannot run ripgrep, which multiline needs. Match one line and add -A.");
    }

    const query = queryOf(input);
    const files = one ? [one] : await search.files(search.engine.matching(query), globFilter(input.glob, search));
    const { offset = 0, head_limit = DEFAULT_LIMIT, output_mode: mode = "files_with_matches" } = input;
    // No page has room for more, so "no limit" need not read more either.
    const end = offset + (head_limit || 10_000);
    const rows =
      mode === "content"
        ? await inBatches(files, end, async (some) => {
            const hits = search.engine.hits(await search.run(search.engine.lines(query, some)));
            return rowsOf(hits, input, query, search, task.mask);
          })
        : mode === "count" || one
          ? await inBatches(files, end, (some) => counts(search, query, some, mode === "count"))
          : files.map(search.pathOf);

    if (rows.length === 0) {
      const spans = !input.multiline && /\n|\\n/.test(input.pattern) ? ["To match across lines, set multiline."] : [];
      return { text: "No matches.", notes: [...spans, ...(one ? [] : [SKIPPED]), ...search.notes] };
    }
    if (rows.length <= offset) throw new ToolError(`The results end at ${rows.length}. Use a lower offset.`);
    const page = fill(rows.slice(offset, end), (row) => row);
    const next = offset + page.length;
    const more = next < rows.length ? [`There is more. Narrow the search, or go on with offset ${next}.`] : [];
    return { text: page.join("\n").replace(/^--\n/, ""), notes: [...more, ...search.notes] };
  },
});

function queryOf(input: Input): Query {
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
async function inBatches(files: string[], enough: number, rowsIn: (some: string[]) => Promise<string[]>) {
  let rows: string[] = [];
  for (let at = 0; at < files.length && rows.length <= enough; at += FILES_AT_ONCE) {
    // Behind `./`, a file named `-` is not standard input.
    rows = rows.concat(await rowsIn(files.slice(at, at + FILES_AT_ONCE).map((file) => `./${file}`)));
  }
  return rows;
}

async function counts(search: Search, query: Query, files: string[], withNumber: boolean): Promise<string[]> {
  const output = await search.run(search.engine.counts(query, files));
  const found = output.matchAll(/([^\0]*)\0(\d+)\r?\n/g);
  return Array.from(found, ([, file = "", n]) => search.pathOf(file) + (withNumber ? `:${n}` : "")).sort();
}

function rowsOf(hits: Hit[], input: Input, query: Query, { pathOf }: Search, mask: (text: string) => string): string[] {
  return hits.map(({ path, line, text, context }, index) => {
    const previous = hits[index - 1];
    const apart = (query.before || query.after) && (previous?.path !== path || previous.line < line - 1);
    const shown = clip(mask(text.replace(/\r$/, "")), LINE_CHARS);
    const fields = [pathOf(path), ...(input["-n"] === false ? [] : [line]), shown];
    return (apart ? "--\n" : "") + fields.join(context ? "-" : ":");
  });
}
