import fc from "fast-check";
import { expect, test } from "vitest";
import { accessOf } from "../../../core/policy/access.js";
import { decide, type ToolRequest } from "../../../core/policy/decide.js";
import { narrow } from "../../../core/policy/narrow.js";
import type { Grant, Layer } from "../../../core/protocol/grant.js";

const GLOBS = ["**", "src/**", "src/a/**", "**/*.md", "secrets", "{src,docs}/*"];
const PATHS = ["src/a/x.ts", "src/b.md", "docs/c.md", "secrets/key", "top", "../out", "/etc/hosts"];
const PATTERNS = ["a.example.com", "*.example.com", "a.example.com:443", "b.test", "10.0.0.1"];
const TARGETS = ["a.example.com", "c.example.com", "b.test", "10.0.0.1"].flatMap((host) =>
  [443, 8080].map((port) => [host, port] as const),
);
const VARIABLES = ["A", "B", "ANTHROPIC_API_KEY"];
const AGENTS = ["explorer", "reviewer"];
const RULES = [
  "*",
  "Bash",
  "Bash(git *)",
  "Bash(git push *)",
  "Bash(rm *)",
  "Read(secrets/**)",
  "Read(**)",
  "Edit(src/a/**)",
  "Edit(**)",
  "WebFetch(domain:*.example.com)",
  "Agent(reviewer)",
  "mcp__db",
];
const CALLS: ToolRequest[] = [
  ...["git status", "git -C x push", "ls && rm a", "$TOOL", ""].map((command) => ({ tool: "Bash", command })),
  { tool: "Read", reads: ["secrets/key"] },
  { tool: "Write", writes: ["src/a/x.ts"] },
  { tool: "WebFetch", url: "https://a.example.com/" },
  { tool: "Agent", name: "reviewer" },
  { tool: "mcp__db__query" },
].map((call) => ({ ...call, input: {} }));

const few = (items: string[]) => fc.subarray(items, { maxLength: Math.min(3, items.length) });
const optional = { requiredKeys: [] };
const ordered = fc.array(
  fc.record({ effect: fc.constantFrom("allow", "ask", "deny"), rule: fc.constantFrom(...RULES) }),
  { maxLength: 3 },
);
const limits = fc.record(
  {
    write: few(GLOBS),
    hide: few(GLOBS),
    network: few(PATTERNS),
    env: few(VARIABLES),
    agents: few(AGENTS),
    permissions: fc.record({ allow: few(RULES), ask: few(RULES), deny: few(RULES), ordered }, optional),
  },
  optional,
);
// Keeping one part of a layer at a time stops most chains from allowing nothing at all.
const layers = fc.tuple(fc.constantFrom("agent", "call", "worker"), limits, fc.nat()).map(([kind, parts, pick]) => {
  const entries = Object.entries(parts);
  return {
    kind,
    from: kind,
    ...Object.fromEntries(pick % 3 ? entries.slice(pick % 5, (pick % 5) + 1) : entries),
  } as Layer;
});
const chains = fc.tuple(
  fc.subarray(PATTERNS),
  fc.subarray(VARIABLES),
  fc.array(layers, { minLength: 1, maxLength: 5 }),
);

/** Everything that a grant lets a task do, and, as a lesser right, ask for. */
async function rightsOf(grant: Grant): Promise<string[]> {
  const access = accessOf(grant);
  const levels = (what: string, effect: string) =>
    ({ allow: [what, `ask ${what}`], ask: [`ask ${what}`] })[effect] ?? [];
  const decisions = await Promise.all(CALLS.map((call) => decide(grant, call)));
  return [
    ...PATHS.filter((path) => !access.whyNotWrite(path)).map((path) => `write ${path}`),
    ...PATHS.filter((path) => !access.hidden(path)).map((path) => `read ${path}`),
    ...TARGETS.flatMap((target) => levels(`reach ${target}`, access.host(...target).verdict)),
    ...TARGETS.filter((target) => access.listsAddress(...target)).map((target) => `address ${target}`),
    ...access.variables.map((name) => `use ${name}`),
    ...AGENTS.filter((agent) => !access.whyNotStart(agent)).map((agent) => `start ${agent}`),
    ...decisions.flatMap(({ effect }, index) => levels(`call ${index}`, effect)),
    ...(access.readOnly ? [] : ["change"]),
    ...(access.hasNetwork ? ["network"] : []),
  ];
}

test("in any chain of agents and calls, nothing allowed to a child is refused to its parent", async () => {
  const [kept, lost] = [new Set(), new Set()];
  const property = fc.asyncProperty(chains, async ([network, env, chain]) => {
    let grant: Grant = [{ kind: "run", from: "flags", network, env }];
    let parent = await rightsOf(grant);
    for (const layer of chain) {
      grant = narrow(grant, layer).grant;
      const child = await rightsOf(grant);
      expect(child.filter((right) => !parent.includes(right))).toEqual([]);
      expect(child).not.toContain("use ANTHROPIC_API_KEY");
      for (const right of parent) (child.includes(right) ? kept : lost).add(right.split(" ")[0]);
      parent = child;
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
  // The chains prove something only if each kind of right was both passed down and taken away.
  expect([kept.size, lost.size]).toEqual([10, 10]);
});

test("the order of the layers makes no difference", async () => {
  const property = fc.asyncProperty(chains, async ([network, env, chain]) => {
    const grant: Grant = [{ kind: "run", from: "flags", network, env }, ...chain];
    expect(await rightsOf(grant.toReversed())).toEqual(await rightsOf(grant));
  });
  await fc.assert(property, { seed: 6, numRuns: 50 });
});

test("a layer is warned of what it cannot have, and of nothing else", () => {
  const parent: Grant = [
    { kind: "run", from: "cordon.yaml", write: ["src/**"], network: ["*.example.com"], env: ["A"] },
  ];
  const asked = { write: ["src/a", "docs/**"], network: ["a.example.com", "b.test"], env: VARIABLES };
  expect(narrow(parent, { kind: "agent", from: "fixer", ...asked }).warnings).toEqual([
    "fixer asks to write docs/**, but cordon.yaml allows src/**.",
    "fixer asks to reach b.test, but the run does not have it. Allow it with --allow-host b.test.",
    "fixer asks to use B, but the run does not have it. Allow it with --env B.",
    "fixer asks to use ANTHROPIC_API_KEY, but model keys and the Redis address are never granted.",
  ]);
});

test("a glob that is meant as an exception gets a warning", () => {
  const { warnings } = narrow([], { kind: "call", from: "the call", write: ["src/**", "!src/gen"] });
  expect(warnings).toEqual([expect.stringContaining("!src/gen, but ! makes no exception")]);
});
