import fc from "fast-check";
import { expect, test } from "vitest";
import { hostMatches, hostProblem } from "../../core/policy/hosts.js";

test.each([
  ["api.example.com", "api.example.com", 443, true],
  ["API.Example.com.", "api.EXAMPLE.com", 80, true],
  ["api.example.com", "api.example.com.", 80, true],
  ["example.com", "api.example.com", 443, false],
  ["example.com", "example.com.other.test", 443, false],
  ["*.example.com", "a.b.example.com", 443, true],
  ["*.example.com", "example.com", 443, false],
  ["*.example.com", "notexample.com", 443, false],
  ["*.example.com", "other.test/.example.com", 443, false],
  ["*.example.com", "other.test\0.example.com", 443, false],
  ["*.example.com:8443", "a.example.com", 8443, true],
  ["example.com:8443", "example.com", 443, false],
  ["bücher.example", "xn--bcher-kva.example", 443, true],
  ["127.0.0.1:80", "127.0.0.1", 80, true],
  ["127.0.0.1", "127.0.0.10", 80, false],
  ["127.0.0.1", "0x7f.1", 80, true],
  ["::1", "[::1]", 80, true],
  ["[::1]:80", "0:0:0:0:0:0:0:1", 80, true],
  ["[::1]:80", "::1", 81, false],
  ["::1:80", "::1", 80, false],
  ["*.com", "example.com", 443, false],
  ["*", "example.com", 443, false],
])("%s against %j port %i is %s", (pattern, host, port, matches) => {
  expect(hostMatches(pattern, host, port)).toBe(matches);
});

test.each(["a.test", "*.a.test", "a.test:1", "localhost", "my_host", "10.0.0.1:80", "fe80::1", "[::1]:65535"])(
  "%s is a pattern",
  (pattern) => expect(hostProblem(pattern)).toBeUndefined(),
);

test.each([
  ["https://a.test/path", "is a URL: write the host alone, a.test"],
  ["*.com", "top-level domain"],
  ["*.10.0.0.1", "wildcard on an address"],
  ["a.test:0", "port"],
  ["a.test:65536", "port"],
  ...["", "*", "a.*.test", "a b", "a..test", "a.test:", "a.test:x", "me@a.test", "10.0.0.0/8", "a.test,b.test"].map(
    (pattern) => [pattern, "is not a host"],
  ),
])("%j is refused", (pattern, why) => expect(hostProblem(pattern)).toContain(why));

test("any text is either refused and matches nothing, or matches what it names", () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "B", "1", ".", ".", "*.", ":", "[", "]", "/", "%", " ") });
  const holds = fc.property(texts, (text) => {
    if (hostProblem(text)) return !hostMatches(text, text, 80);
    return /[:*]/.test(text) || hostMatches(text, text.toLowerCase(), 80);
  });
  fc.assert(holds, { seed: 3, numRuns: 2000 });
});
