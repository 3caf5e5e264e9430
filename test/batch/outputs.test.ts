import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { DomUtils, parseDocument } from "htmlparser2";
import { marked } from "marked";
import { SaxesParser } from "saxes";
import { expect, test } from "vitest";
import { code, fenced, inline } from "../../core/util/markdown.js";
import { oneLine } from "../../core/util/text.js";
import { renderMarkdown } from "../../interfaces/cli/ci/markdown.js";
import { renderAnnotations } from "../../interfaces/cli/ci/outputs.js";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { bash, call, hang, report, world } from "../support/world.js";
import { batchWorld, task, writes } from "./fixture.js";

const UNRULY = [
  "</details>]]><img src=x> & \x1b[31m\x00\uffff ![a](https://example.com/a.png) www.example.com @team fixes #1 a|b",
  "::add-mask::one",
  "  ::error::two ##[error]three 100%",
  "/merge",
  "```",
  "# Heading [[ATTACHMENT|file]]",
].join("\n");

function rendered(markdown: string) {
  const page = parseDocument(marked.parse(markdown, { async: false }));
  const tags = DomUtils.findAll(() => true, page.children).map(({ name }) => name);
  return { tags, text: DomUtils.textContent(page) };
}

/** Throws unless it is well formed. */
function elementsOf(xml: string) {
  const [parser, elements] = [new SaxesParser(), [] as Record<string, unknown>[]];
  parser.on("opentag", ({ name, attributes }) => elements.push({ tag: name, ...attributes }));
  parser.write(xml).close();
  return elements;
}

test("every output accounts for each task, and an agent's text stays text in all of them", async () => {
  const w = await batchWorld(
    {
      tasks: [
        task("good", { sandbox: { env: ["TOKEN"] } }),
        task("bad"),
        task("late", { needs: ["bad"] }),
        task("finds", { agent: "reviewer" }),
      ],
    },
    {
      files: { "a,b:c.js": "one\ntwo\n", "cordon.yaml": 'permissions: { deny: ["Bash(git push *)"] }' },
      scripts: {
        good: [
          [bash("git push origin"), bash("echo made | tee '<b>`.txt'")],
          report(UNRULY, { receipt: "r2", quote: "made" }),
        ],
        bad: [call("Report", { status: "failed", summary: UNRULY })],
        finds: [report(UNRULY, { file: "a,b:c.js", lines: [2, 2], quote: "two" })],
      },
    },
  );
  const read = (name: string) => readFileSync(join(w.root, name), "utf8");
  const env = { GITHUB_ACTIONS: "true", GITHUB_STEP_SUMMARY: join(w.root, "summary.md") };
  const ran = await w.start(["batch", "batch.yaml", "--junit", "../junit.xml", "--markdown", "../body.md"], env).done;
  expect(ran.code).toBe(1);

  const elements = elementsOf(read("junit.xml"));
  expect(elements[1]).toMatchObject({ tests: "4", failures: "1", errors: "0", skipped: "1" });
  expect(
    elements
      .slice(2)
      .map(({ tag, name }) => name ?? tag)
      .join(" "),
  ).toBe("good system-out bad failure finds system-out late skipped system-out");
  expect(read("junit.xml")).not.toContain("[[ATTACHMENT");

  const { tags, text } = rendered(read("body.md"));
  expect(tags.filter((tag) => /^(a|img|b|h1|pre|details)$/.test(tag))).toEqual(Array(4).fill("details"));
  expect(text).not.toMatch(/@team|#1/);
  for (const part of [
    "</details>]]><img src=x> &",
    "echo made | tee '<b>`.txt' · exit 0",
    "Bash git push origin",
    "a,b:c.js:2-2",
  ])
    expect(text).toContain(part);
  expect(read("body.md")).not.toMatch(/^\//m);
  expect(read("summary.md")).toBe(read("body.md"));

  const more = [["show", "last.good"], ["show", "--json"], ["trace"]].map((args) => w.start(args, env).done);
  const [shown, json, trace] = await Promise.all(more);
  expect(shown?.stdout).toContain("add-mask");
  expect(json?.json.tasks[1].summary).toContain("##[error]three");
  const log = [ran, shown, json, trace].map((one) => `${one?.stdout}${one?.stderr}`).join("");
  const obeyed = log.split("\n").filter((line) => /^\s*::|##\[/.test(line));
  expect(obeyed.map((line) => line.split("::")[1])).toEqual([
    "error title=bad%3A failed",
    "error title=late%3A skipped",
    "warning title=Cordon",
    "notice title=finds,file=a%2Cb%3Ac.js,line=2,endLine=2",
  ]);
  expect(obeyed.at(-1)).toContain("100%25%0A/merge");

  const whole = json?.json;
  const many = Array.from({ length: 10_000 }, (_, n) => ({
    ...whole.tasks[n < 9980 ? 1 : 2],
    id: `${whole.run}.t${n}`,
  }));
  const large = { ...whole, tasks: [whole.tasks[0], ...many] };
  expect(renderMarkdown(large).length).toBeLessThan(65_536);
  expect(renderMarkdown(large)).toMatch(
    /9980 of 10000 tasks.*`t9999` \| ✗ failed.*no room for the rows.*<code>t9999</s,
  );
  expect(renderAnnotations(large).filter((line) => line.startsWith("::error"))).toHaveLength(10);
});

test("any text is shown in Markdown as it is", () => {
  const pieces = [..."\\`*_[]()<>&|~$!#@-+=/.:1 \na", "```", "https://a.b", "www.a.b", "a@b.co", "&amp;", "<b>"];
  const texts = fc.array(fc.constantFrom(...pieces), { maxLength: 10 }).map((all) => all.join(""));
  const shown = (markdown: string, ...tags: string[]) => {
    const page = rendered(markdown);
    expect(page.tags).toEqual(tags);
    return oneLine(page.text.replaceAll("\u200b", "").replaceAll("⏎", ""));
  };
  fc.assert(
    fc.property(texts, (text) => {
      fc.pre(text.trim() !== "");
      expect(shown(inline(text), "p")).toBe(oneLine(text));
      expect(shown(`x ${code(text)}`, "p", "code").slice(2)).toBe(oneLine(text));
      expect(shown(fenced(text), "pre", "code")).toBe(oneLine(text));
    }),
    { seed: 6, numRuns: 2000 },
  );
});

test.each([
  [["--junit", "."], /it is a folder/],
  [["--markdown", "README.md/body.md"], /is not a folder/],
  [["--junit", "x", "--markdown", "./x"], /the same file/],
  [["--junit", "x", "--detach"], /cordon watch --junit/],
])("%j is refused before anything is spent", async (flags, message) => {
  const w = await batchWorld({ tasks: [task("a")] });
  const { code, stderr } = await w.batch(...flags);
  expect([code, stderr, w.model.requests]).toEqual([2, expect.stringMatching(message), []]);
});

test("a terminal gets a bar and never a question", async () => {
  const w = await batchWorld(
    { tasks: [task("a"), task("b"), task("c", { needs: ["b"] })] },
    {
      files: { "cordon.yaml": 'permissions: { ask: ["Bash(touch *)"] }' },
      scripts: { a: writes("a"), b: [bash("touch b"), hang] },
    },
  );
  const terminal = onTerminal(w, [...CORDON, "batch", "batch.yaml"]);
  await Promise.all([terminal.shows(/█{10}░{20} 1 of 3 landed/), w.model.reached("b", 1)]);
  terminal.type("\x03");
  const { code, screen } = await terminal.done;
  expect([code, screen]).toEqual([130, expect.stringMatching(/3 tasks.*1 of 3 tasks landed.*Denied/s)]);
  expect(screen).not.toContain("Allow it?");
});

test("a single run writes the same files", async () => {
  const w = await world({ scripts: { root: [report("Looked around.")] } });
  expect((await w.run("root", "--junit", "run.xml", "--markdown", "run.md")).code).toBe(0);
  expect(readFileSync(join(w.repo, "run.xml"), "utf8")).toContain('tests="1" failures="0" errors="0"');
  expect(readFileSync(join(w.repo, "run.md"), "utf8")).toContain("Looked around.");
});
