import { posix } from "node:path";
import * as z from "zod";
import { defineTool, ToolError } from "../tool.js";
import { fill } from "./page.js";
import { visit } from "./place.js";
import { globTest, Search, SKIPPED } from "./search.js";

const MAX_FILES = 300;

const Input = z.object({ pattern: z.string().min(1), path: z.string().optional() });

export const glob = defineTool({
  name: "Glob",
  description:
    "Lists the files whose paths match a glob, such as src/**/*.{ts,tsx}. * stays in one folder and ** crosses " +
    "folders. path is the folder to start from. Skips what git ignores.",
  input: Input,
  readOnly: true,
  access: (input) => ({ reads: [split(input).folder] }),
  async run(input, use) {
    const { task } = use;
    const { folder, rest } = split(input);
    const place = await visit(use, { tool: "Glob", path: folder, to: "reads" }, 0);
    if (place.kind === "missing") return { text: "No files match.", notes: [`${place.path} does not exist.`] };
    if (place.kind !== "folder") throw new ToolError(`${place.path} is not a folder. To see a file, use Read.`);

    const search = await Search.in(task, "Glob", place.real);
    const files = await search.files(search.engine.list(), globTest([rest]));
    if (files.length === 0) {
      const deeper = rest.includes("**") ? "" : `For any depth, use **/${rest}. `;
      return { text: "No files match.", notes: [deeper + SKIPPED, ...search.notes] };
    }
    const page = fill(files.slice(0, MAX_FILES), search.pathOf);
    const more = `These are the first ${page.length} of ${files.length} files. Narrow the pattern or the path.`;
    return { text: page.join("\n"), notes: [...(page.length < files.length ? [more] : []), ...search.notes] };
  },
});

/** The plain folders at the start of a pattern say where to look, which may be outside `path` or ignored. */
function split({ pattern, path }: z.infer<typeof Input>): { folder: string; rest: string } {
  const whole = pattern.endsWith("/") ? `${pattern}**` : pattern;
  const start = /^(?:[^*?[\]{}\\/]*\/)*/.exec(whole)?.[0] ?? "";
  return { folder: posix.join(start.startsWith("/") ? "/" : path || ".", start, "."), rest: whole.slice(start.length) };
}
