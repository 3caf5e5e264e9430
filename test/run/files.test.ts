import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, call, makeCalls, ofType } from "./fixture.js";

const read = (file_path, more = {}) => call("Read", { file_path, ...more });
const write = (file_path, content) => call("Write", { file_path, content });
const edit = (file_path, old_string, new_string, more = {}) =>
  call("Edit", { file_path, old_string, new_string, ...more });
const numbered = (n, text) => Array.from({ length: n }, (_, index) => `${text} ${index + 1}\n`).join("");
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const wide = Buffer.from(PNG);
wide.writeUInt32BE(9000, 16);

test("Read pages text, shows images by their real type, and explains what it cannot show", async () => {
  const { said, results } = await makeCalls(
    {
      small: read("a.txt", { pages: "1" }),
      first: read("long.txt"),
      middle: read("long.txt", { offset: 2999, limit: 5 }),
      past: read("long.txt", { offset: 4000 }),
      dense: read("dense.txt"),
      minified: read("min.js"),
      empty: read("empty"),
      utf16: read("wide.txt"),
      image: read("picture.jpg"),
      fake: read("fake.png"),
      cut: read("cut.png"),
      huge: read("wide.png"),
      binary: read("a.bin"),
      folder: read("src"),
      missing: read("nowhere.txt"),
      makePipe: bash("mkfifo /tmp/pipe"),
      pipe: read("/tmp/pipe"),
      malformed: call("Read", { path: "a.txt" }),
    },
    {
      files: {
        "a.txt": "\ufeffone\r\ntwo\r\n",
        "long.txt": numbered(3000, "n"),
        "dense.txt": numbered(1000, "x".repeat(100)),
        "min.js": "y".repeat(100_000),
        empty: "",
        "wide.txt": utf16("héllo\n"),
        "picture.jpg": PNG,
        "fake.png": "GIF89a is only text\n",
        "cut.png": PNG.subarray(0, 40),
        "wide.png": wide,
        "a.bin": Buffer.of(1, 0, 2),
        "src/x": "",
      },
    },
  );
  expect(said).toMatchObject({
    small: "1\tone\n2\ttwo",
    first: expect.stringMatching(/\n2000\tn 2000\s+Lines 1-2000 of 3000\. Read on with offset 2001/),
    middle: "2999\tn 2999\n3000\tn 3000",
    past: expect.stringMatching(/has 3000 lines/),
    minified: expect.stringMatching(/^1\ty{1999}…\s+Lines over 2000/),
    empty: "empty is empty.",
    utf16: "1\théllo",
    fake: "1\tGIF89a is only text",
    cut: expect.stringMatching(/damaged/),
    huge: expect.stringMatching(/9000x1.*smaller copy/),
    binary: expect.stringMatching(/binary file of 3 bytes/),
    folder: expect.stringMatching(/is a folder/),
    missing: expect.stringMatching(/does not exist/),
    pipe: expect.stringMatching(/not a regular file/),
    malformed: expect.stringMatching(/file_path/),
  });
  const last = Number(/Lines 1-(\d+) of 1000/.exec(said.dense)[1]);
  expect(said.dense.match(/^\d+\tx{100} \d+$/gm)).toHaveLength(last);
  expect(results.image.images).toMatchObject([{ source: { media_type: "image/png", data: PNG.toString("base64") } }]);
  expect([results.small.failed, results.missing.failed]).toEqual([false, true]);
});

test("Write and Edit change only what was asked, and never work from an outdated view", async () => {
  const odd = "deep/er/-it's $(touch x) *.txt";
  const { w, json, said } = await makeCalls(
    {
      created: write(odd, "$HOME `id` \\n %s\n"),
      crlf: edit("crlf.txt", "one\ntwo", "$&\n$$"),
      again: edit("crlf.txt", "three", "3"),
      rewritten: write("dos.txt", "new\nlines\n"),
      utf16: edit("wide.txt", "héllo", "wörld"),
      latin1: edit("old.txt", "plain", "simple"),
      foreign: edit("old.txt", "simple", "€"),
      several: edit("twice.txt", "x", "y"),
      all: edit("twice.txt", "x", "y", { replace_all: true }),
      read: read("moving.txt"),
      moved: bash("echo more >> moving.txt; chmod +x moving.txt"),
      stale: edit("moving.txt", "first", "lost"),
      reread: read("./moving.txt"),
      fresh: edit("moving.txt", "first", "second"),
      throughLink: edit("link.txt", "target", "reached"),
      fromNothing: edit("made.txt", "", "made\n"),
      onFolder: write("deep", "x"),
      underFile: write("README.md/x", "x"),
      system: write("/usr/x", "x"),
      ignored: write("notes.log", "x"),
      scratch: write("/tmp/scratch.txt", "x"),
      todo: call("TodoWrite", { todos: [{ content: "Edit", status: "completed", activeForm: "Editing" }] }),
    },
    {
      files: {
        "crlf.txt": "\ufeffone\r\ntwo\r\nthree\r\n",
        "dos.txt": "\ufeffold\r\n",
        "wide.txt": utf16("héllo\r\n"),
        "old.txt": Buffer.from("caf\xe9 plain\n", "latin1"),
        ".gitignore": "*.log\n",
        "twice.txt": "x x\n",
        "moving.txt": "first\n",
        "target.txt": "target\n",
      },
      before(w) {
        symlinkSync("target.txt", `${w.repo}/link.txt`);
        w.git("add", "--all");
        w.git("commit", "--message=Link");
      },
    },
  );
  const bytes = (path) => execFileSync("git", ["show", `${json.branch}:${path}`], { cwd: w.repo, env: w.env });
  expect(Object.fromEntries(json.files.map((path) => [path, bytes(path)]))).toEqual({
    [odd]: Buffer.from("$HOME `id` \\n %s\n"),
    "crlf.txt": Buffer.from("\ufeff$&\r\n$$\r\n3\r\n"),
    "dos.txt": Buffer.from("\ufeffnew\r\nlines\r\n"),
    "wide.txt": utf16("wörld\r\n"),
    "old.txt": Buffer.from("caf\xe9 simple\n", "latin1"),
    "twice.txt": Buffer.from("y y\n"),
    "moving.txt": Buffer.from("second\nmore\n"),
    "target.txt": Buffer.from("reached\n"),
    "made.txt": Buffer.from("made\n"),
  });
  expect(w.git("ls-tree", json.branch, "moving.txt")).toMatch(/^100755/);
  expect(said).toMatchObject({
    rewritten: expect.stringMatching(/had not read/),
    foreign: expect.stringMatching(/not UTF-8/),
    several: expect.stringMatching(/matches 2 times/),
    stale: expect.stringMatching(/changed since you last read it/),
    onFolder: expect.stringMatching(/names a folder/),
    underFile: expect.stringMatching(/could not be written/),
    system: expect.stringMatching(/could not be written.*Read-only/),
    ignored: expect.stringMatching(/git ignores notes.log/),
    scratch: "Created /tmp/scratch.txt (1 line).",
    created: `Created ${odd} (1 line).`,
  });
  expect(ofType(await w.trace(), "todo.updated")).toMatchObject([
    { todos: [{ content: "Edit", status: "completed" }] },
  ]);
});

test("Glob and Grep find what was asked, and take a model's text only as text", async () => {
  const glob = (pattern, more = {}) => call("Glob", { pattern, ...more });
  const grep = (pattern, more = {}) => call("Grep", { pattern, ...more });
  const lines = (pattern, more = {}) => grep(pattern, { output_mode: "content", ...more });
  const { said, json } = await makeCalls(
    {
      deep: glob("**/*.{ts,py}"),
      shallow: glob("src/*"),
      within: glob("*.ts", { path: "src/lib" }),
      route: glob("app/(shop)/[id]/*"),
      none: glob("*.ts"),
      carried: glob("node_modules/dep/**/*.js"),
      files: grep("needle"),
      filtered: grep("needle", { glob: "*.ts !lib" }),
      typed: grep("needle", { type: "py" }),
      counted: grep("needle", { output_mode: "count", "-i": true, path: "src" }),
      around: lines("needle", { path: "src/a.ts", "-i": true, "-B": 1 }),
      only: lines("\\d+", { path: "src/a.ts", "-o": true, "-n": false }),
      across: lines("one.needle", { multiline: true }),
      oneLine: lines("one\\nneedle"),
      paged: lines("row", { path: "rows.txt", offset: 2, head_limit: 2 }),
      long: lines("zzz"),
      option: lines("--pre=touch"),
      shell: grep("'; touch a; '$(touch b)", { glob: "$(touch c)" }),
      badType: grep("x", { type: "--version" }),
      badPattern: grep("f("),
      tooMany: glob("{a,b}".repeat(20)),
      noPath: grep("x", { path: "nowhere" }),
    },
    {
      files: {
        ".gitignore": "node_modules\n",
        "src/a.ts": "one\nneedle 42\nthree\nfour\nNeedle\n",
        "src/lib/b.ts": "needle\n",
        "tool.py": "needle --pre=touch\n",
        "app/(shop)/[id]/page.tsx": "",
        "rows.txt": numbered(10, "row"),
        "min.js": "z".repeat(5000),
        "node_modules/dep/lib/index.js": "needle\n",
      },
    },
  );
  expect(said).toMatchObject({
    deep: "src/a.ts\nsrc/lib/b.ts\ntool.py",
    shallow: "src/a.ts",
    within: "src/lib/b.ts",
    route: "app/(shop)/[id]/page.tsx",
    none: expect.stringContaining("use **/*.ts"),
    carried: "node_modules/dep/lib/index.js",
    files: "src/a.ts\nsrc/lib/b.ts\ntool.py",
    filtered: "src/a.ts",
    typed: "tool.py",
    counted: "src/a.ts:2\nsrc/lib/b.ts:1",
    around: "src/a.ts-1-one\nsrc/a.ts:2:needle 42\n--\nsrc/a.ts-4-four\nsrc/a.ts:5:Needle",
    only: "src/a.ts:42",
    across: "src/a.ts:1:one\nsrc/a.ts:2:needle 42",
    oneLine: expect.stringContaining("set multiline"),
    paged: expect.stringMatching(/^rows.txt:3:row 3\nrows.txt:4:row 4\s+There is more.*offset 4/),
    long: `min.js:1:${"z".repeat(499)}…`,
    option: "tool.py:1:needle --pre=touch",
    shell: expect.stringMatching(/^No matches/),
    badType: expect.stringMatching(/unrecognized file type/),
    badPattern: expect.stringMatching(/escape a literal/),
    tooMany: expect.stringMatching(/alternatives/),
    noPath: expect.stringMatching(/does not exist/),
  });
  expect(json.files).toEqual([]);
});

test("links and searches lead around no rule", async () => {
  const rules = {
    deny: ["Read(node_modules/dep/key.txt)", "Edit(locked.txt)"],
    ask: ["Read(careful.txt)", "Edit(asked.txt)"],
  };
  const { w, json, said } = await makeCalls(
    {
      links: bash(
        "for f in node_modules/dep node_modules/dep/key.txt locked.txt careful.txt asked.txt; do ln -s $PWD/$f /tmp/; done",
      ),
      hidden: read("/tmp/key.txt"),
      careful: read("/tmp/careful.txt"),
      locked: write("/tmp/locked.txt", "x"),
      asked: edit("/tmp/asked.txt", "as", "x"),
      listed: call("Glob", { pattern: "*", path: "/tmp/dep" }),
      carried: call("Grep", { pattern: "words", path: "node_modules", output_mode: "content" }),
      searched: call("Grep", { pattern: "words", output_mode: "content" }),
    },
    {
      files: {
        "cordon.yaml": JSON.stringify({ permissions: rules }),
        ".gitignore": "node_modules\n",
        "node_modules/dep/key.txt": "private words\n",
        "node_modules/dep/open.txt": "open words\n",
        "careful.txt": "private words\n",
        "locked.txt": "as it was\n",
        "asked.txt": "as it was\n",
      },
    },
  );
  expect(said).toMatchObject({
    hidden: expect.stringMatching(/leads to node_modules\/dep\/key.txt.*denies/),
    careful: expect.stringMatching(/Read\(\S*careful.txt\).*needs approval/),
    locked: expect.stringMatching(/Edit\(\S*locked.txt\).*denies/),
    asked: expect.stringMatching(/Edit\(\S*asked.txt\).*needs approval/),
    listed: "node_modules/dep/open.txt",
    carried: "node_modules/dep/open.txt:1:open words",
    searched: expect.stringMatching(/^No matches/),
  });
  expect(w.model.steps("root").at(-1).raw).not.toContain("private words");
  expect(json.files).toEqual([]);
  expect(json.denials.map(({ tool }) => tool)).toEqual(["Read", "Read", "Write", "Edit"]);
});
