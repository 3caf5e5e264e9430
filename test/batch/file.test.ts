import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { covers } from "../../core/policy/glob.js";
import { type BatchOptions, planBatch } from "../../interfaces/api/index.js";
import type { Files } from "../support/stage.js";
import { batchWorld } from "./fixture.js";

async function plan(batch: string | object, files: Files = {}, options: Partial<BatchOptions> = {}) {
  const w = await batchWorld(batch, { files });
  return planBatch({ file: "batch.yaml", cwd: w.repo, env: w.env, ...options });
}
const prompts = async (...args: Parameters<typeof plan>) => (await plan(...args)).tasks.map(({ prompt }) => prompt);
const one = (fields: string) => `tasks:\n  - id: t\n    ${fields.replaceAll("\n", "\n    ")}\n`;
const FROM_CSV = one('each: { csv: rows.csv }\nprompt: "{{name}}|{{Team lead}}"');

test("a task's word beats a flag, which beats the defaults, and what either hides is hidden", async () => {
  const batch = {
    verify: "the file's",
    budget: { usd: 30, minutes: 5 },
    defaults: {
      agent: "explorer",
      model: "haiku",
      budget: { usd: 1, steps: 9 },
      sandbox: { write: ["a"], hide: ["x"] },
    },
    tasks: [
      { prompt: "one" },
      { prompt: "two", agent: "implementer", budget: { usd: 2 }, sandbox: { write: ["b"], hide: ["y"] } },
    ],
  };
  const files = { "cordon.yaml": "verify: the config's\nbudget: { usd: 3, steps: 70 }" };
  const { tasks, verify, budget } = await plan(batch, files, { agent: "reviewer", budget: { minutes: 7 } });
  expect([verify, budget]).toEqual(["the file's", { usd: 30, steps: 70, minutes: 7, tasks: 200 }]);
  expect(tasks).toMatchObject([
    { name: "task-1", agent: "reviewer", model: "haiku", budget: { usd: 1, steps: 9 } },
    { name: "task-2", agent: "implementer", model: "haiku", budget: { usd: 2, steps: 9 } },
  ]);
  expect(tasks[1]?.grant.slice(0, 2).map(({ value }) => value)).toEqual(["b", "x, y"]);
});

test("a glob finds files and folders as the run starts with them", async () => {
  const tasks = ["p/*", "p/*/", ["p/**/*.js"]].map((glob) => ({ each: { glob }, prompt: "{{item}}" }));
  const w = await batchWorld(
    { tasks },
    { files: { "p/a/i.js": "", "p/gone/i.js": "", "p/note": "", ".gitignore": "built" } },
  );
  w.write({ "p/new/i.js": "", "p/built/i.js": "" });
  w.git("rm", "--quiet", "p/gone/i.js");
  const planned = await planBatch({ file: "../batch.yaml", cwd: join(w.repo, "p"), env: w.env });
  expect(planned.tasks.map(({ prompt }) => prompt).join(" ")).toBe("p/a p/new p/note p/a p/new p/a/i.js p/new/i.js");
});

test("items stay as they were written, and braces that are no placeholder stay text", async () => {
  const batch = one(
    `each: [3.10, 007, true, "{{item}} $&"]\nprompt: '{{ item }} \\{{item}} {{a: 1}} \${{ secrets.X }}'`,
  );
  const rest = " {{item}} {{a: 1}} ${{ secrets.X }}";
  expect(await prompts(batch)).toEqual(["3.10", "007", "true", "{{item}} $&"].map((item) => item + rest));
});

test("names are readable, and differ in any letter case", async () => {
  const each = ["packages/Café", "packages/cafe", "日本語", "a", "a", `${"deep/".repeat(30)}file.ts`];
  const { tasks } = await plan({
    tasks: [
      { id: "t", each, prompt: "{{item}}" },
      { id: "t-a", prompt: "x" },
    ],
  });
  expect(tasks.map(({ name }) => name)).toEqual([
    ...["t-packages-Cafe", "t-packages-cafe-2", "t-3", "t-a-2", "t-a-3", "t-deep-deep-deep-deep-deep-file-ts", "t-a"],
  ]);
});

const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, "utf16le");
test.each([
  ["UTF-8 with a mark and CRLF", '\ufeffname,Team lead\r\ncafé,"Kim, ""K"""\r\nb,\r\n'],
  ["semicolons in Windows-1252", Buffer.from('name;team_lead\r\ncafé;"Kim, ""K"""\r\nb;\r\n;\r\n', "latin1")],
  ["tabs in UTF-16", utf16('name\tTeam lead\r\ncafé\t"Kim, ""K"""\r\nb\t\r\n')],
  ["a sep= line", 'sep=|\nname|Team lead\ncafé|Kim, "K"\nb'],
  ["empty rows and columns, spaces and CR", ',,\rName , Team lead,\r\r café , "Kim, ""K""" ,\rb,,\r,,\r'],
])("a CSV file with %s", async (_, rows) => {
  expect(await prompts(FROM_CSV, { "rows.csv": rows })).toEqual(['café|Kim, "K"', "b|"]);
});

test("a cell may hold lines, and an empty first cell of a tabbed row keeps its place", async () => {
  expect(await prompts(FROM_CSV, { "rows.csv": 'name\tTeam lead\n\t"one\r\ntwo"\n' })).toEqual(["|one\ntwo"]);
});

test.each([
  ["name,Team lead\n", /^rows.csv:1: There are no rows/],
  ['name,Team lead\n"a\nb",c\n"d,e\n', /^rows.csv:4: A quote opens/],
  ["name,Team lead\n\na,b,c\n", /^rows.csv:3: This row has 3 cells/],
  ["name,Name\na,b\n", /^rows.csv:1: Two columns/],
  ["name,Team leed\na,b\n", /^batch.yaml:4: .*Did you mean \{\{Team leed\}\}/],
])("the CSV file %j is refused", async (rows, message) => {
  await expect(plan(FROM_CSV, { "rows.csv": rows })).rejects.toThrow(message);
});

test("a repository's batch file reads no file outside it, by path or by link", async () => {
  const w = await batchWorld(FROM_CSV);
  w.write({ "private.csv": "name,Team lead\na,b\n" }, w.root);
  symlinkSync("../private.csv", join(w.repo, "rows.csv"));
  w.write({ "other.yaml": FROM_CSV.replace("rows", "../private") });
  for (const file of ["batch.yaml", "other.yaml"])
    await expect(planBatch({ file, cwd: w.repo, env: w.env })).rejects.toThrow(/:3: .* lies outside the repository/);
});

test("a value in a grant names one path", async () => {
  const { tasks } = await plan(
    one(`each: ["*", "{a,b}", "[ab]x"]\nprompt: x\nsandbox: { write: ["src/{{item}}/**"] }`),
  );
  const folders = ["*", "{a,b}", "[ab]x", "a", "ax"];
  const covered = tasks.map(({ grant }) => folders.filter((name) => covers([grant[0]?.value ?? ""])(`src/${name}/f`)));
  expect(covered).toEqual([["*"], ["{a,b}"], ["[ab]x"]]);
});

test("a batch file gives no host or variable that the run lacks", async () => {
  const batch = one(
    'each: [a.example.com, b.example.com]\nprompt: x\nsandbox: { network: ["{{item}}"], env: [TOKEN] }',
  );
  const { tasks, warnings } = await plan(batch, {}, { allowHosts: ["a.example.com"] });
  const inEffect = (part: string) => tasks.map(({ grant }) => grant.findLast((row) => row.part === part)?.value);
  expect([inEffect("network"), inEffect("env")]).toEqual([
    ["a.example.com", "none"],
    ["none", "none"],
  ]);
  expect(warnings.join()).toMatch(/--env TOKEN.*--allow-host b.example.com/);
});

test.each(
  [
    ["", /:1: A batch file is a map/],
    ["tasks: []", /:1: tasks is empty/],
    [one("promt: x"), /:3: Unknown key "promt". Did you mean "prompt"/],
    [one("prompt: x\nsandbx: { write: [] }"), /:4: .*Did you mean "sandbox"/],
    [one("prompt: x\nsandbox:\n  write:"), /:5: "write" has no value/],
    [one("each: [a]\nprompt: {{item}} is wrong"), /:4: .*Put the whole value in quotes/],
    [one("each: [a]\nprompt: {{item}}"), /:4: .*Put the whole value in quotes/],
    [one("each: [a]\nprompt: Do {{itme}}"), /:4: .*Did you mean \{\{item\}\}/],
    [one("each: [a]\nprompt: Do {{item.name}}"), /:4: .*unknown placeholder/],
    [`defaults:\n  verify: test {{item}}\n${one("prompt: x")}`, /:2: defaults.verify .*Only a task with `each`/],
    [`verify: test {{item}}\n${one("each: [a]\nprompt: x")}`, /:1: verify has the unknown placeholder/],
    [one("each: []\nprompt: x"), /:3: .*makes no task/],
    [one("each: p/*\nprompt: x"), /:3: .*\{ glob: PATTERN \}/],
    [one("each: { globs: p }\nprompt: x"), /:3: .*"globs"/],
    [one("each: { glob: p/* }\nprompt: x"), /:3: "p\/\*" matches nothing/],
    [one("each: { csv: no.csv }\nprompt: x"), /:3: There is no file no.csv/],
    [one("each:\n  - { a: 1 }\n  - { b: 1 }\nprompt: x"), /:5: .*keys of the first item: a/],
    [one("prompt: x\nneeds:\n  - tt"), /:5: No task has the id "tt". Did you mean t/],
    [one("prompt: x\nneeds: [t]"), /:4: .*cycle: t → t/],
    [`${one("prompt: x")}  - { id: T, prompt: y }`, /:4: The task at line 2 has the id/],
    ["tasks:\n  - { id: a.b, prompt: y }", /:2: .*only letters/],
    [one("prompt: x\nagent: reviwer"), /:4: .*Did you mean reviewer/],
    [one("prompt: x\nmodel: ollama/unheard-of\nbudget: { usd: 1 }"), /:4: A money limit cannot hold/],
    [`budget: { usd: 1 }\n${one("prompt: x\nmodel: ollama/unheard-of")}`, /:5: A money limit cannot hold/],
    [one('each: [../x]\nprompt: x\nsandbox: { write: ["a/{{item}}"] }'), /:5: .*holds "\.\."/],
    [one('each: [{ a: x, b: "" }]\nprompt: x\nsandbox: { write: ["{{b}}/**"] }'), /:5: .*names no path/],
    [one('each: ["*"]\nprompt: x\nsandbox: { network: ["{{item}}.example.com"] }'), /:5: .*one plain name/],
    [
      one(`each: [${Array.from({ length: 10_001 }, (_, n) => n)}]\nprompt: x`),
      /:2: .*10001 tasks, and the limit is 10000/,
    ],
  ].map(([batch, message]) => ({ batch: String(batch), message })),
)("refused: $message", async ({ batch, message }) => {
  await expect(plan(batch)).rejects.toThrow(message);
});

test("a chain of 10,000 needs in JSON is put in order", async () => {
  const tasks = Array.from({ length: 10_000 }, (_, n) => ({
    id: `t${n}`,
    prompt: "x",
    needs: n < 9999 ? [`t${n + 1}`] : [],
  }));
  const planned = await plan("", { "b.json": JSON.stringify({ tasks }, null, 2) }, { file: "b.json" });
  expect(planned.tasks.map(({ name }) => name)).toEqual(tasks.map(({ id }) => id).reverse());
});

test("a dry run of the migration example needs no key, Redis or sandbox", async () => {
  const files = { "packages/a b/index.js": "", "packages/c/index.js": "", "packages/README.md": "" };
  const env = { ANTHROPIC_API_KEY: undefined };
  const w = await batchWorld(readFileSync("examples/migration/batch.yaml", "utf8"), { files, env });
  const absent = ["--redis", `unix://${w.root}/none.sock`, "--sandbox", "docker"];
  const { code, stdout } = await w.cordon("batch", "batch.yaml", "--dry-run", ...absent);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /^esm-packages-a-b .*verify +npm test --prefix 'packages\/a b'.*write +packages\/a b\/\*\* .*3 tasks/s,
  );
  expect((await w.cordon("ls", "--json")).json.runs).toEqual([]);
});
