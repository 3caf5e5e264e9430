import * as z from "zod";
import { shellWord } from "../../../core/protocol/names.js";
import { clip, plural } from "../../../core/util/text.js";
import type { Task } from "../../runtime/task.js";
import { defineTool, inWorkspace, ToolError, type ToolOutput } from "../tool.js";
import { readDocument } from "./document.js";
import { asImage } from "./image.js";
import { type File, type ResolvedPath, requireFile, resolvePath, seenAs } from "./paths.js";
import { decode, fillPage, linesOf } from "./text.js";

const DEFAULT_LINES = 2000;
const LINE_CHARS = 2000;
const DEFAULT_PDF_PAGES = 20;
const LIST_TIMEOUT_MS = 60_000;

const Input = z.object({
  file_path: z.string().min(1),
  offset: z.int().min(0).optional(),
  limit: z.int().min(1).optional(),
  pages: z.coerce.string().optional().describe("Of a PDF: 3 or 1-20."),
});
type Input = z.infer<typeof Input>;

export const read = defineTool({
  name: "Read",
  description:
    "Reads a text file, with line numbers, or an image, PDF, notebook or folder. Paths are absolute or relative to the workspace root. " +
    "Long files come in pages: offset is the first line, limit the number of lines. Read several files in one reply.",
  input: Input,
  readOnly: true,
  access: ({ file_path }) => ({ reads: [file_path] }),
  async run(input, context) {
    const target = await resolvePath(context, { tool: "Read", path: input.file_path, to: "reads" });
    if (target.kind === "folder") return asListing(context.task, target, input);
    const file = requireFile(target);
    return { ...(await showFile(context.task, file, input)), seen: seenAs(file.path, file.content) };
  },
});

async function showFile(task: Task, file: File, input: Input): Promise<ToolOutput> {
  if (file.content.toString("latin1", 0, 5) === "%PDF-") return asPdf(task, file, input);
  if (/\.ipynb$/i.test(file.path)) return asNotebook(task, file, input);
  return asPlainFile(task, file, input);
}

function asPlainFile(task: Task, file: File, input: Input, notes: string[] = []): ToolOutput {
  const decoded = decode(file.content);
  const encoding = decoded?.encoding === "latin1" ? ["This file is not UTF-8, and is shown as Latin-1."] : [];
  const shown = decoded ? asText(task, file.path, decoded.text, input, [...encoding, ...notes]) : asImage(task, file);
  if (shown) return shown;
  throw new ToolError(
    `${file.path} is a binary file of ${file.size} bytes. Inspect it with Bash (file, od, unzip -l).`,
  );
}

async function asListing(task: Task, { path, real }: ResolvedPath, input: Input): Promise<ToolOutput> {
  const sandbox = await task.sandbox.open();
  const script = `cd -- ${shellWord(real)} && [[ -r . ]] || exit; shopt -s dotglob nullglob
for name in *; do [[ -d $name ]] && printf '%s/\\0' "$name" || printf '%s\\0' "$name"; done`;
  const { exit, output } = await sandbox.run(script, { timeoutMs: LIST_TIMEOUT_MS, signal: task.signal });
  if (exit !== 0) throw new ToolError(`${path} is a folder that cannot be listed. Look at it with \`ls -ld\`.`);
  const names = output
    .split("\0")
    .filter((name) => name && !task.access.hidden(inWorkspace(sandbox.root, `${real}/${name}`)))
    .map((name) => (/\p{Cc}/u.test(name) ? JSON.stringify(name) : name));
  return asText(task, path, names.join("\n"), input, [`${path} is a folder. Names that end in / are folders too.`]);
}

async function asPdf(task: Task, { path, content }: File, input: Input): Promise<ToolOutput> {
  const [, from, to = from] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(input.pages || `1-${DEFAULT_PDF_PAGES}`) ?? [];
  const [first, last] = [Number(from), Number(to)];
  if (!(first >= 1 && last >= first && Number.isSafeInteger(last)))
    throw new ToolError("Give pages as one number or a range, counted from 1: 3 or 1-20.", "protocol");
  const read = await readDocument(content, { pages: [first, last] }, task.signal);
  if ("problem" in read)
    throw new ToolError(`${path} cannot be read as a PDF: ${read.problem} Try fewer pages, or Bash (pdftotext).`);
  const { text, pageCount = 0 } = read;
  const size = `${path} has ${plural(pageCount, "page")}.`;
  if (first > pageCount) throw new ToolError(`${size} Ask for an earlier one.`);
  const more =
    last < pageCount ? ` For more, give pages: ${last + 1}-${Math.min(last + DEFAULT_PDF_PAGES, pageCount)}.` : "";
  return asText(task, path, text, input, [`${size} Only its text is shown.${more}`]);
}

async function asNotebook(task: Task, file: File, input: Input): Promise<ToolOutput> {
  const read = await readDocument(file.content, {}, task.signal);
  if ("problem" in read) return asPlainFile(task, file, input, [`It cannot be read as a notebook: ${read.problem}`]);
  const notes = ["These are the notebook's cells. Edit and file evidence work on its JSON, which Grep shows."];
  return asText(task, file.path, read.text, input, notes);
}

/** `about` holds notes on what the text is. */
function asText(
  task: Task,
  path: string,
  text: string,
  { offset, limit = DEFAULT_LINES }: Input,
  about: string[],
): ToolOutput {
  const lines = linesOf(text);
  if (lines.length === 0) return { text: `${path} is empty.` };
  const first = offset || 1;
  if (first > lines.length) throw new ToolError(`${path} has ${plural(lines.length, "line")}. Use a lower offset.`);

  const wanted = lines.slice(first - 1, first - 1 + limit);
  // Masking comes first, since half a secret would no longer be recognised.
  const page = fillPage(wanted.entries(), ([index, line]) => `${first + index}\t${clip(task.mask(line), LINE_CHARS)}`);
  const last = first + page.length - 1;
  const notes = [];
  if (last < lines.length) notes.push(`Lines ${first}-${last} of ${lines.length}. Read on with offset ${last + 1}.`);
  if (wanted.slice(0, page.length).some((line) => line.length > LINE_CHARS)) {
    notes.push(`Lines over ${LINE_CHARS} characters are cut at "…". For the rest, use Grep with -o, or Bash.`);
  }
  return { text: page.join("\n"), notes: [...notes, ...about] };
}
