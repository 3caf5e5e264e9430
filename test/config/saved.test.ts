import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agentFile, link, load, project } from "./fixture.js";

const LIMITS = `sandbox:
  write: ["src/**"]
  hide:
    - café/**
permissions:
  deny: ["Bash(git push *)"]
budget:
  usd: 2.5
verify: npm test`;

const utf16 = (text) => Buffer.from(text, "utf16le");

const SAVED = {
  "with a byte order mark": (text) => `\ufeff${text}`,
  "with CRLF": (text) => text.replaceAll("\n", "\r\n"),
  "with CR": (text) => text.replaceAll("\n", "\r"),
  "with CRLF twice over": (text) => text.replaceAll("\n", "\r\r\n"),
  "as UTF-16": (text) => utf16(`\ufeff${text.replaceAll("\n", "\r\n")}`),
  "as UTF-16 without a mark": utf16,
  "as big-endian UTF-16": (text) => utf16(`\ufeff${text}`).swap16(),
  "as Windows-1252": (text) => Buffer.from(text, "latin1"),
  "with blank lines first": (text) => `\n\n${text}`,
  "with trailing spaces": (text) => text.replaceAll("\n", "  \n"),
  "without a last newline": (text) => text.trimEnd(),
  "indented with no-break spaces": (text) => text.replace(/^ +/gm, (indent) => "\u00a0".repeat(indent.length)),
  "with capitals in its keys": (text) => text.replace(/^ *\w+:/gm, (key) => key.toUpperCase()),
  "with a quoted number": (text) => text.replace("2.5", '"2.5"'),
  "with text for a list": (text) => text.replace('["src/**"]', "./src/**"),
};

describe.each([
  [
    "agents/a.md",
    agentFile("a", `tools: Read, Edit\n${LIMITS}`),
    ({ agent }) => ({ ...agent("a"), hide: agent("a").layer.hide }),
  ],
  ["cordon.yaml", `${LIMITS}\n`, ({ layers, budget, verify }) => ({ layers, budget, verify, hide: layers[0].hide })],
])("%s", (file, text, resultOf) => {
  test.each(Object.entries(SAVED))("%s reads the same", async (_, save) => {
    const result = resultOf(await load({ [file]: save(text) }));
    expect(result).toMatchObject({ hide: ["café/**"], budget: { usd: 2.5 }, verify: "npm test" });
    expect(result).toEqual(resultOf(await load({ [file]: text })));
  });
});

test.each([
  ["tabs", LIMITS.replaceAll("  ", "\t"), /^cordon\.yaml:2: .*tabs/],
  ["a decimal comma", "budget:\n  usd: 2,5", /^cordon\.yaml:2: budget\.usd must be a number/],
  ["two documents", "verify: a\n---\nverify: b", /^cordon\.yaml:2: .*second YAML document/],
  ["no space after a colon", "model: opus\nverify:npm test\n", /^cordon\.yaml:2: .*missing space/],
  ["a conflict", "<<<<<<< HEAD\nverify: a\n=======\nverify: b\n>>>>>>> x\n", /^cordon\.yaml:1: /],
  ["a code block around it", "```yaml\nverify: a\n```\n", /^cordon\.yaml:1: .*code block/],
  ["binary", Buffer.from([0x89, 0x50, 0, 0, 1]), /not a text file/],
  ["too large", `#${"x".repeat(2 ** 20)}`, /the limit is 1 MB/],
  ["too deep", `a: ${"[".repeat(100_000)}`, /nested more than 64 deep/],
  ["a cycle of aliases", "a: &a [*a]", /nested more than 64 deep/],
  [
    "a flood of aliases",
    Array.from({ length: 12 }, (_, n) => `k${n}: &k${n} [${Array(9).fill(n ? `*k${n - 1}` : "x")}]`).join("\n"),
    /fewer aliases/,
  ],
  ["a link to nothing", link("gone.yaml"), /link to a file that does not exist/],
])("a cordon.yaml with %s is refused with the cause", async (_, content, message) => {
  await expect(load({ "cordon.yaml": content })).rejects.toThrow(message);
});

test("Windows-1252 keeps the characters that Latin-1 lacks", async () => {
  const { verify } = await load({ "cordon.yaml": Buffer.from("verify: echo \x93\x80 5\x94", "latin1") });
  expect(verify).toBe("echo “€ 5”");
});

test("a pipe is refused, not waited for", async () => {
  const repo = project();
  execFileSync("mkfifo", [join(repo.root, "cordon.yaml")]);
  await expect(repo.load()).rejects.toThrow(/not a regular file/);
});

test("JSON that is too deep is refused", async () => {
  await expect(load({ ".mcp.json": "[".repeat(200_000) })).rejects.toThrow(/^\.mcp\.json:1: .*nested/);
});

test("frontmatter that is too long or never ends breaks its agent", async () => {
  const { config } = await load({
    "agents/a.md": agentFile("a", `note: ${"x".repeat(70_000)}`),
    "agents/b.md": "---\nname: b\ntools: Read\nDo it.\n",
  });
  expect(config.brokenAgents).toEqual({ a: expect.stringMatching(/64 KB/), b: expect.stringMatching(/never ends/) });
});

test("a loop of links and a very deep folder end the search", async () => {
  const { agent, problems } = await load({
    "agents/a.md": agentFile("a"),
    "agents/again": link("."),
    [`agents/${"d/".repeat(10)}b.md`]: agentFile("b"),
  });
  expect([agent("a").file, agent("b")]).toEqual(["agents/a.md", undefined]);
  expect(problems).toMatchObject([{ message: expect.stringContaining("8 deep") }]);
});
