import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { AGENT_KEYS } from "../../orchestrator/config/agents/fields.js";
import { parseFrontmatter } from "../../orchestrator/config/read/frontmatter.js";
import { FileError } from "../../orchestrator/config/read/located.js";

const seeded = { seed: 5, numRuns: 400 };
const read = async (yaml: string, body = "Body.") =>
  parseFrontmatter(`---\n${yaml}\n---\n${body}\n`, "a.md", AGENT_KEYS);

const PIECES = [..."ab :#\"'[]{}*&!|>%@`,-\\\té", ": ", " #", "true", "null", "1", "\u00a0", "<example>", "\\n"];
const prose = fc.array(fc.constantFrom(...PIECES), { maxLength: 10 }).map((pieces) => pieces.join(""));

test("valid YAML is read as YAML reads it, and the body is left alone", async () => {
  const fields = fc.dictionary(fc.constantFrom(...AGENT_KEYS), fc.oneof(prose, fc.array(prose), fc.integer()), {
    minKeys: 1,
  });
  const property = fc.asyncProperty(fields, async (value) => {
    const result = await read(stringify(value), "One.\n---\ntools: Bash");
    expect([result.fields.value, result.body, result.recoveredAt]).toEqual([
      value,
      "One.\n---\ntools: Bash",
      undefined,
    ]);
  });
  await fc.assert(property, seeded);
});

test("the built-in agents are valid YAML", () => {
  for (const name of readdirSync("agents")) {
    const text = readFileSync(`agents/${name}`, "utf8");
    const { fields, recoveredAt } = parseFrontmatter(text, name, AGENT_KEYS);
    expect([fields.value, recoveredAt]).toEqual([parse(text.split("---\n")[1]), undefined]);
  }
});

test("whatever a description holds, the limits around it are kept or the file is refused", async () => {
  let recovered = 0;
  const starts = fc.constantFrom("", "  ", "user: ", "Context: ", "- ");
  const description = fc.tuple(
    prose,
    fc.array(
      fc.tuple(starts, prose).map((parts) => parts.join("")),
      { maxLength: 3 },
    ),
  );
  const limits = ["tools: Read, Grep", "sandbox:\n  write: []", "maxTurns: 3"];
  const property = fc.asyncProperty(description, fc.nat(limits.length), async ([first, more], at) => {
    const lines = [...limits.slice(0, at), `description: ${first}`, ...more, ...limits.slice(at)];
    const result = await read(lines.join("\n")).catch((error) => expect(error).toBeInstanceOf(FileError) && undefined);
    if (!result) return;
    if (result.recoveredAt) recovered++;
    expect(result.fields.value).toMatchObject({ tools: "Read, Grep", sandbox: { write: [] }, maxTurns: 3 });
  });
  await fc.assert(property, { ...seeded, numRuns: 1000 });
  expect(recovered).toBeGreaterThan(400);
});

test("any text gives fields or a one-line error at one of its lines", async () => {
  const line = fc.tuple(fc.constantFrom("", "  ", "tools: ", "description: ", "__proto__: ", "<<: ", "? "), prose);
  const property = fc.asyncProperty(fc.array(line, { maxLength: 5 }), async (lines) => {
    const outcome = await read(lines.map((parts) => parts.join("")).join("\n")).catch((error) => error);
    if (!(outcome instanceof Error)) return void expect(outcome.fields).toBeDefined();
    expect(outcome).toBeInstanceOf(FileError);
    expect(outcome.message).toMatch(/^a\.md:[1-7]: [^\n]+$/);
  });
  await fc.assert(property, { ...seeded, numRuns: 1000 });
});

test("a description that runs over unindented lines is kept whole, and later fields keep their lines", async () => {
  const description = 'Use when: asked.\n<example>\nuser: "Go"\nuser: again\n</example>';
  const { fields, recoveredAt } = await read(`name: a\ndescription: ${description}\nsandbox:\n  hide: [a]`);
  expect(fields.value).toEqual({ name: "a", description, sandbox: { hide: ["a"] } });
  expect([recoveredAt, fields.with(0, "sandbox", "hide").line]).toEqual([3, 9]);
});
