import { deflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { readDocument } from "../../worker/tools/files/document.js";
import { bash, call, makeCalls } from "./fixture.js";

/** A PDF with these compressed pages. Readers rebuild the table of offsets that it lacks. */
function pdfOf(contents: Buffer[]): Buffer {
  const font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
  const kids = contents.map((_, n) => `${3 + 2 * n} 0 R`).join(" ");
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${contents.length}/Kids[${kids}]>>`,
    ...contents.flatMap((content, n) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources${font}/Contents ${4 + 2 * n} 0 R>>`,
      `<</Length ${content.length}/Filter/FlateDecode>>\nstream\n${content.toString("latin1")}\nendstream`,
    ]),
  ];
  const body = objects.map((object, n) => `${n + 1} 0 obj\n${object}\nendobj\n`).join("");
  return Buffer.from(`%PDF-1.4\n${body}trailer\n<</Root 1 0 R>>\n%%EOF\n`, "latin1");
}

const page = (text) => deflateSync(`BT /F 12 Tf 50 700 Td (${text}) Tj 0 -20 Td (second line) Tj ET`);
const read = (file_path, more = {}) => call("Read", { file_path, ...more });

const notebook = JSON.stringify({
  nbformat: 4,
  cells: [
    { cell_type: "markdown", source: "# Title" },
    {
      cell_type: "code",
      source: ["x = 1\n", "x / 0"],
      outputs: [
        { output_type: "stream", text: ["printed\n"] },
        { output_type: "display_data", data: { "text/plain": "<Figure>", "image/png": "AAAA".repeat(50_000) } },
        { output_type: "error", ename: "ZeroDivisionError", evalue: "division by zero", traceback: [] },
      ],
    },
  ],
});

test("Read lists a folder, and gives the text of a PDF or a notebook", async () => {
  const { said } = await makeCalls(
    {
      made: bash("mkdir /tmp/empty"),
      folder: read("docs"),
      empty: read("/tmp/empty"),
      pdf: read("docs/paper.pdf"),
      last: read("docs/paper.pdf", { pages: 22 }),
      beyond: read("docs/paper.pdf", { pages: "23-30" }),
      backwards: read("docs/paper.pdf", { pages: "5-2" }),
      damaged: read("damaged.pdf"),
      notebook: read("docs/sub/run.ipynb"),
      halfNotebook: read("half.ipynb"),
    },
    {
      files: {
        "docs/paper.pdf": pdfOf(Array.from({ length: 22 }, (_, n) => page(`Text ${n + 1}`))),
        "docs/sub/run.ipynb": notebook,
        "docs/.dotted": "",
        "docs/secret.txt": "",
        "damaged.pdf": "%PDF-1.4\nnothing more",
        "half.ipynb": '{"cells": [',
        "cordon.yaml": "sandbox: { hide: [docs/secret.txt] }\n",
      },
    },
  );
  expect(said).toMatchObject({
    folder: expect.stringMatching(/^1\t\.dotted\n2\tpaper\.pdf\n3\tsub\/\ndocs is a folder/),
    empty: "/tmp/empty is empty.",
    pdf: expect.stringMatching(/^1\t\[Page 1\]\n2\tText 1\n3\tsecond line\n.*Text 20\n.*22 pages.*pages: 21-22/s),
    last: expect.stringMatching(/^1\t\[Page 22\]\n2\tText 22\n/),
    beyond: expect.stringContaining("has 22 pages"),
    backwards: expect.stringContaining("one number or a range"),
    damaged: expect.stringContaining("cannot be read as a PDF"),
    notebook: expect.stringMatching(
      /markdown\]\n2\t# Title.*x \/ 0.*printed.*image\/png, not shown.*division by zero/s,
    ),
    halfNotebook: expect.stringMatching(/^1\t\{"cells": \[.*cannot be read as a notebook/s),
  });
  expect(said.notebook).not.toContain("AAAA");
});

test("a PDF that inflates without end meets a limit of memory or of time", async () => {
  const bomb = pdfOf([deflateSync(Buffer.alloc(300 * 1024 * 1024, " "), { level: 1 })]);
  const within = (limits) => readDocument(bomb, { pages: [1, 1] }, new AbortController().signal, limits);
  expect(await within({ seconds: 100, megabytes: 200 })).toEqual({ problem: expect.stringContaining("200 MB") });
  expect(await within({ seconds: 0.2, megabytes: 4000 })).toEqual({ problem: expect.stringContaining("0.2 seconds") });
});
