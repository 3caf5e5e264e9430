import fc from "fast-check";
import { expect, test } from "vitest";
import { masker, maskLikelySecrets } from "../../core/policy/mask.js";

const VALUE = 'made up/"välue"+$&1';
const base64 = (text: string) => Buffer.from(text).toString("base64");

test.each([
  ["as it is", VALUE],
  ["in base64", base64(VALUE)],
  ["in base64, after echo", base64(`${VALUE}\n`)],
  ["in a URL", encodeURIComponent(VALUE)],
  ["in a form", new URLSearchParams({ v: VALUE }).toString().slice(2)],
  ["in JSON", JSON.stringify(VALUE).slice(1, -1)],
])("a value is masked %s", (_, form) => {
  expect(masker({ TOKEN: VALUE })(`a ${form} b ${form}`)).toBe("a [TOKEN] b [TOKEN]");
});

test("a value is masked wherever it lies in longer base64", () => {
  const property = fc.property(fc.string(), fc.string(), (before, after) => {
    expect(masker({ TOKEN: VALUE })(base64(before + VALUE + after))).toContain("[TOKEN]");
  });
  fc.assert(property, { seed: 3 });
});

test("one line of a value, and a URL's password alone, are masked", () => {
  const mask = masker({ PEM: "first line\r\nsecond line", DB: "postgres://app:made-up-word@db/app" });
  expect(mask("2: second line; password made-up-word")).toBe("2: [PEM]; password [DB]");
});

test("values that overlap leave nothing of each other", () => {
  expect(masker({ A: "abcdefgh", B: "efghijkl", C: "bcdefg" })("<abcdefghijkl>")).toBe("<[A][B]>");
});

test("short values are left alone", () => {
  expect(masker({ DEBUG: "true", EMPTY: "" })("it is true")).toBe("it is true");
});

const filler = "A1".repeat(12);
test.each([
  ...["sk-ant-", "ghp_", "sk_live_", "glpat-", "xoxb-"].map((prefix) => prefix + filler),
  `AKIA${filler.slice(8)}`,
  `eyJ${filler}.eyJ${filler}.${filler}`,
  ["BEGIN", "END"].map((word) => `-----${word} RSA PRIVATE KEY-----`).join(`\n${filler}\n`),
])("a likely secret is masked: %#", (secret) => {
  expect(maskLikelySecrets(`use ${secret} here`)).toBe("use [secret] here");
});

test("only the password of a URL is masked, and ordinary text is kept", () => {
  expect(maskLikelySecrets("redis://app:word@db:6379")).toBe("redis://app:[secret]@db:6379");
  const text = "task-runner-with-a-very-long-name at http://localhost:8080/a@b, commit 0123456789abcdef0123456789";
  expect(maskLikelySecrets(text)).toBe(text);
});
