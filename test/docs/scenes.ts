// For each page: the project that its reader has, and what the scripted model does in it.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gitHub } from "../ship/forges.js";
import type { Files } from "../support/stage.js";
import { bash, call, type Entry, KEY, type Request, type World } from "../support/world.js";

export interface Scene {
  files: Files;
  /** A task takes the steps of the first key that its prompt holds. */
  steps: Record<string, Entry[]>;
  prepare?(w: World): Promise<unknown>;
  /** A program that the page needs, and this machine does not have. */
  lacks?: string;
  /** Why the output that the page shows is not compared. */
  differs?: string;
}

/** The run that comes first where a page takes one for granted. */
export const EARLIER_JOB = "an earlier job";

const lacking = (program: string) => (spawnSync(program, ["--version"]).error ? program : undefined);

const append = (path: string, text: string) => bash(`cat >>${path} <<'END'\n${text}\nEND`);
const edit = (file_path: string, old_string: string, new_string: string) => [
  call("Read", { file_path }),
  call("Edit", { file_path, old_string, new_string }),
];
const finish = (summary: string, text: string, evidence: object, more = {}) =>
  call("Report", { status: "completed", summary, claims: [{ text, evidence: [evidence] }], ...more });

const receiptIn = ({ last }: Request) => [...last.matchAll(/\[(r\d+)\]/g)].at(-1)?.[1];
const cite = (summary: string, request: Request) =>
  finish(summary, "The tests pass.", { receipt: receiptIn(request), quote: /pass \d+/.exec(request.last)?.[0] });
const checked = (summary: string): Entry[] => [bash("node --test"), (request) => cite(summary, request)];

const packageFile = (test: string, more = {}) => JSON.stringify({ scripts: { test }, ...more }, null, 2);

const BILLS = {
  "package.json": packageFile("node --test", { type: "module" }),
  "src/split.js": `/** Shares a bill, in cents. */
export function split(cents, people) {
  const share = Math.floor(cents / people);
  return Array.from({ length: people }, () => share);
}
`,
  "src/tip.js": "export const tip = (cents, percent) => Math.round((cents * percent) / 100);\n",
  "test/bill.test.js": `import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "../src/split.js";
import { tip } from "../src/tip.js";

test("an even bill gives equal shares", () => assert.deepEqual(split(900, 3), [300, 300, 300]));
test("a tip is a whole number of cents", () => assert.equal(tip(999, 10), 100));
`,
};

const addTest = (name: string, assertion: string) =>
  append("test/bill.test.js", `test("${name}", () => assert.${assertion});`);
const keepCents = edit("src/split.js", "() => share", "(_, i) => share + (i < cents % people ? 1 : 0)");
const FIXED = "Hand out the cents that are left over. split() rounded every share down.";
const testCents = addTest("no cent is lost", "deepEqual(split(1000, 3), [334, 333, 333])");
const fixCents = [[testCents, ...keepCents], ...checked(FIXED)];

const delegate = (subagent_type: string, name: string, prompt: string) =>
  call("Agent", { subagent_type, name, description: prompt, prompt });

const TEAM = {
  "Fix split()": [
    keepCents,
    finish(FIXED, "The first shares get a cent more.", { file: "src/split.js", lines: [4, 4] }),
  ],
  "Test split()": [testCents, finish("Added a test.", "It uses an uneven bill.", { file: "test/bill.test.js" })],
  "": [
    [
      delegate("coder", "code", "Fix split() so that no cent is lost"),
      delegate("tester", "tests", "Test split() on an uneven bill"),
    ],
    ...checked(FIXED),
  ],
};

async function onGitHub(w: World) {
  const { state } = await gitHub(w);
  state.issue = { title: "A cent goes missing", body: "10.00 for 3 gives 9.99.", author: { id: "U1", login: "user" } };
  state.reviews = [{ author: { login: "owner" }, authorAssociation: "OWNER", body: "Refuse zero people." }];
}

const PACKAGES = ["cart", "money", "tax"];
const packageFiles = (name: string) => [
  [`packages/${name}/package.json`, packageFile("node --test")],
  [`packages/${name}/index.js`, `module.exports = "${name}";\n`],
  [
    `packages/${name}/index.test.mjs`,
    `import assert from "node:assert";
import { test } from "node:test";
import name from "./index.js";
test("${name} loads", () => assert.equal(name, "${name}"));
`,
  ],
];
const toModule = (name: string) => [
  bash(
    `cd packages/${name}; sed -i 's/module.exports =/export default/' index.js; sed -i '1a\\  "type": "module",' package.json`,
  ),
  finish(`${name} is now an ES module.`, "It has a default export.", { file: `packages/${name}/index.js` }),
];

const POSTGRES = spawnSync("sh", ["-c", "ls -d /usr/lib/postgresql/*/bin | tail -1"]).stdout.toString().trim();

const tidy = (file: string) => append(`src/${file}`, "# Tidy.");
const check = bash("sh test.sh");
const looks = Array.from({ length: 7 }, (_, index) => bash(`echo ${index}`));

/** For a page with no scene of its own. Each turn makes a small change, if it may, and cites the check. */
const ANY: Scene = {
  files: {
    "package.json": packageFile("sh test.sh"),
    "test.sh": "set -e; for file in src/*; do . $file; done; test $ANSWER = 42\n",
    "src/answer.sh": "ANSWER=42\n",
    "packages/api/index.js": "",
    "batch.yaml": "tasks: [{ prompt: Tidy up. }]\n",
    "agents/lead.md": readFileSync("examples/team/agents/lead.md"),
    "agents/builder.md": readFileSync("examples/team/agents/builder.md"),
  },
  steps: {
    // It leaves a child `2`, and enough receipts for the pages to name.
    [EARLIER_JOB]: [
      [tidy("other.sh"), call("Agent", { description: "Tidy up", prompt: "Look around" })],
      looks,
      check,
      (request) => (receiptIn(request) ? cite("Done.", request) : check),
    ],
    "Look around": [[...looks, tidy("answer.sh"), check], (request) => cite("Done.", request)],
    "Review this change": [finish("No defect.", "It is tidy.", { file: "src/answer.sh" }, { data: { findings: [] } })],
    "": [
      (request) =>
        receiptIn(request)
          ? cite("Done.", request)
          : request.tools.includes("Edit")
            ? [tidy("answer.sh"), check]
            : check,
    ],
  },
};

const SCENES: Record<string, Scene> = {
  "README.md": { files: BILLS, steps: { "": fixCents } },

  "docs/fleet.md": { ...ANY, differs: "It shows several machines and users at work" },

  "docs/kubernetes.md": {
    ...ANY,
    prepare: async (w) => Object.assign(w.env, { CORDON_REDIS_URL: (await w.redis()).url }),
  },

  "docs/guides/pull-request.md": {
    files: BILLS,
    lacks: lacking("gh"),
    prepare: onGitHub,
    steps: {
      "": [
        ...fixCents,
        [
          ...edit(
            "src/split.js",
            "  const share",
            '  if (people < 1) throw new RangeError("Nobody to pay.");\n  const share',
          ),
          addTest("someone must pay", "throws(() => split(100, 0), RangeError)"),
        ],
        ...checked("Refuse a bill for zero people."),
      ],
    },
  },

  "docs/guides/migration.md": {
    files: {
      "package.json": packageFile("node --test"),
      "README.md": 'const cart = require("./packages/cart/index.js");\n',
      ...Object.fromEntries(PACKAGES.flatMap(packageFiles)),
    },
    steps: {
      "Every package": [
        bash(`echo 'import cart from "./packages/cart/index.js";' >README.md`),
        finish("The example imports cart.", "It uses import.", { file: "README.md" }),
      ],
      "Move packages/cart": toModule("cart"),
      "Move packages/money": toModule("money"),
      "Move packages/tax": [
        call("Report", { status: "blocked", summary: "Should the export be named, or the default?" }),
        ...toModule("tax"),
      ],
    },
  },

  "docs/guides/team.md": { files: BILLS, steps: TEAM },

  "docs/guides/workflow.md": {
    files: BILLS,
    steps: {
      "List the bugs in src/split.js": [
        finish(
          "One bug.",
          "It rounds down.",
          { file: "src/split.js" },
          { data: { bugs: ["split(1000, 3) loses a cent."] } },
        ),
      ],
      "List the bugs": [finish("No bug.", "It rounds.", { file: "src/tip.js" }, { data: { bugs: [] } })],
      "Fix these": fixCents,
      "Add to CHANGELOG": [
        append("CHANGELOG.md", "- split() no longer loses cents."),
        finish("Noted.", "It has the line.", { file: "CHANGELOG.md" }),
      ],
    },
  },

  "docs/guides/database.md": {
    lacks: POSTGRES ? undefined : "PostgreSQL",
    prepare: async (w) => Object.assign(w.env, { PATH: `${POSTGRES}:${w.env.PATH}` }),
    files: {
      "package.json": packageFile("node --test", { type: "module" }),
      "schema.sql": "create table users (email text);\n",
      "test/users.test.js": `import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
const sql = (text) => execFileSync("psql", ["-h", "localhost", "-c", text], { stdio: "pipe" });
const add = () => sql("truncate users; insert into users values ('a'), ('a')");
test("a user can be added", () => assert.match(String(sql("insert into users values ('b')")), /INSERT 0 1/));
test("no two users share an email", () => assert.throws(add, /duplicate key/));
`,
    },
    steps: {
      "": [
        edit("schema.sql", "email text", "email text unique"),
        finish("Make users.email unique.", "The column is unique.", { file: "schema.sql", lines: [1, 1] }),
      ],
    },
  },

  "docs/guides/nightly.md": {
    files: BILLS,
    lacks: lacking("gh"),
    steps: { "": fixCents },
    prepare: onGitHub,
  },

  "docs/guides/cloud.md": {
    files: BILLS,
    steps: {
      "loses a cent": fixCents,
      "": [
        call("Echo", { word: "cordon" }),
        { blocks: [{ type: "text", text: "done" }], usage: { cache_read_input_tokens: 5000 } },
      ],
    },
    // What the two logins would leave behind.
    async prepare(w) {
      const issuer = await w.site(JSON.stringify({ access_token: KEY, token_type: "Bearer", expires_in: 3600 }));
      const account = {
        type: "external_account",
        audience: "made-up",
        subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
        token_url: issuer.url,
        credential_source: { file: join(w.repo, "README.md") },
      };
      const credentials = {
        ".aws/credentials": `[work]\naws_access_key_id=MADEUP\naws_secret_access_key=${KEY}\n`,
        "google.json": JSON.stringify(account),
      };
      w.write(credentials, w.home);
      Object.assign(w.env, {
        ANTHROPIC_API_KEY: undefined,
        ANTHROPIC_BEDROCK_BASE_URL: w.model.url,
        ANTHROPIC_VERTEX_BASE_URL: `${w.model.url}/v1`,
        GOOGLE_APPLICATION_CREDENTIALS: join(w.home, "google.json"),
      });
    },
  },
};

export const sceneOf = (page: string): Scene => SCENES[page] ?? ANY;
