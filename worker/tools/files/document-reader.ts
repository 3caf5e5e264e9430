// The process that turns a PDF or a notebook into text. The file is its standard input, and its one argument is the request.
//
// A thread parses, and the main thread holds it to the limits. A limit on the heap alone would miss inflated streams.
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import * as z from "zod";
import { messageOf } from "../../../core/util/errors.js";

export interface DocumentRequest {
  /** The first and last page of a PDF. Absent for a notebook. */
  pages?: [first: number, last: number];
  limits: { seconds: number; megabytes: number };
}

export type DocumentReply = { text: string; pageCount?: number } | { problem: string };

const WATCH_EVERY_MS = 20;

async function supervise(): Promise<void> {
  const { pages, limits }: DocumentRequest = JSON.parse(process.argv[2] ?? "");
  const content = await buffer(process.stdin);
  const reply = await new Promise<DocumentReply>((resolve) => {
    const pastLimit = (limit: string) => resolve({ problem: `it takes more than the limit of ${limit}.` });
    // Whatever the library prints must stay out of the reply.
    new Worker(new URL(import.meta.url), { workerData: { content, pages }, stdout: true, stderr: true })
      .on("message", resolve)
      .on("error", (error) => resolve({ problem: messageOf(error) }));
    setTimeout(pastLimit, limits.seconds * 1000, `${limits.seconds} seconds`);
    setInterval(() => {
      if (process.memoryUsage.rss() > limits.megabytes * 1024 ** 2) pastLimit(`${limits.megabytes} MB of memory`);
    }, WATCH_EVERY_MS);
  });
  process.stdout.write(JSON.stringify(reply), () => process.exit());
}

async function readPdf(content: Uint8Array, [first, last]: [number, number]): Promise<DocumentReply> {
  // PDF.js uses parts of the language that Node has only from version 24.
  createRequire(import.meta.url)("core-js/actual");
  const { getDocumentProxy } = await import("unpdf");
  const pdf = await getDocumentProxy(content);
  const pages: string[] = [];
  for (let number = first; number <= Math.min(last, pdf.numPages); number++) {
    const { items } = await (await pdf.getPage(number)).getTextContent();
    const text = items.map((item) => ("str" in item ? item.str + (item.hasEOL ? "\n" : "") : "")).join("");
    pages.push(`[Page ${number}]\n${text.trim() || "(No text. It may be a scan or a drawing.)"}`);
  }
  return { text: pages.join("\n"), pageCount: pdf.numPages };
}

const Lines = z.union([z.string(), z.array(z.string()).transform((lines) => lines.join(""))]);

const Output = z.object({
  text: Lines.optional(),
  data: z.looseObject({ "text/plain": Lines.optional() }).optional(),
  ename: z.string().optional(),
  evalue: z.string().optional(),
  traceback: z.array(z.string()).optional(),
});

const Notebook = z.object({
  cells: z.array(z.object({ cell_type: z.string(), source: Lines.default(""), outputs: z.array(Output).default([]) })),
});

function outputText({ text, data = {}, ename, evalue, traceback = [] }: z.infer<typeof Output>): string {
  const { "text/plain": plain, ...rich } = data;
  const others = Object.keys(rich).map((type) => `(${type}, not shown)`);
  return [text ?? plain, ename && `${ename}: ${evalue}`, ...traceback, ...others].filter(Boolean).join("\n");
}

function readNotebook(content: Uint8Array): DocumentReply {
  const notebook = Notebook.safeParse(JSON.parse(new TextDecoder().decode(content))).data;
  if (!notebook) return { problem: "it is not in version 4 of the notebook format." };
  const parts = notebook.cells.flatMap(({ cell_type, source, outputs }, index) => [
    `[Cell ${index + 1}: ${cell_type}]\n${source}`,
    ...outputs.map((output) => `[Output]\n${outputText(output)}`),
  ]);
  return { text: parts.map((part) => part.trimEnd()).join("\n") };
}

if (isMainThread) await supervise();
else {
  const { content, pages }: { content: Uint8Array } & Pick<DocumentRequest, "pages"> = workerData;
  parentPort?.postMessage(pages ? await readPdf(content, pages) : readNotebook(content));
}
