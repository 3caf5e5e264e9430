import fc from "fast-check";
import { expect, test } from "vitest";
import { covers, literalGlob, wildcard } from "../../core/policy/glob.js";

test.each([
  ["src/**", ["src/a.ts", "src/a/b/c.ts", "src/.hidden"], ["srcs/a.ts", "lib/src/a.ts", "SRC/a.ts"]],
  ["./src/", ["src", "src/a/b.ts"], ["src.ts"]],
  ["*.md", ["a.md", ".a.md", "a\nb.md"], ["docs/a.md", "a.mdx"]],
  ["**/*.pem", ["a.pem", "x/y/a.pem"], ["a.pem.txt"]],
  ["a/**/b", ["a/b", "a/x/y/b"], ["a/xb"]],
  ["?.ts", ["a.ts", "😀.ts"], ["ab.ts", ".ts"]],
  ["v[0-9].txt", ["v1.txt", "v[0-9].txt"], ["va.txt"]],
  ["v[!0-9]", ["va"], ["v1"]],
  ["{src,test/{a,b}}/*.ts", ["src/x.ts", "test/b/x.ts"], ["test/x.ts"]],
  [".env{,.local}", [".env", ".env.local"], [".env.example"]],
  ["a{b,,c}", ["ab", "a", "ac"], ["abc"]],
  ["{a\\,b,c}", ["a,b", "c"], ["a", "b"]],
  ["app/(shop)/[id]/**", ["app/(shop)/[id]/page.tsx"], ["app/shop/[id]/page.tsx", "app/(shop)/i/page.tsx"]],
  ["a\\*", ["a*"], ["ab"]],
])("%s", (glob, inside, outside) => {
  expect([...inside, ...outside].filter(covers([glob]))).toEqual(inside);
});

test("an empty list covers nothing", () => expect(covers([])("a")).toBe(false));

test("a literal glob covers its own name and no other", () => {
  const name = fc.string({ unit: fc.constantFrom(..."ab*?[]{},\\!-"), minLength: 1, maxLength: 6 });
  const property = fc.property(name, name, (one, other) => {
    expect([one, other].map(covers([literalGlob(one)]))).toEqual([true, one === other]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a wildcard agrees with the regular expression that it stands for", () => {
  const text = (letters: string) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const property = fc.property(text("ab*"), text("ab"), (pattern, subject) => {
    expect(wildcard(pattern, subject)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(subject));
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

test("patterns that make a regular expression backtrack without end are answered", () => {
  expect(covers([`${"*a".repeat(50)}b`])("a".repeat(250))).toBe(false);
  expect(covers([`${"**/a/".repeat(50)}b`])("a/".repeat(250))).toBe(false);
});

test("braces with too many alternatives are refused", () => {
  expect(() => covers(["{a,b}".repeat(40)])).toThrow(/more than 1000 alternatives/);
});
