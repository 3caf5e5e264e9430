import { expect, test } from "vitest";
import { duration, list, money, wholeNumber } from "../../interfaces/cli/flags.js";

test.each([
  ["5", 5],
  ["$5", 5],
  [" $ 0.50 ", 0.5],
  [".5", 0.5],
  ["5 USD", 5],
  ["US$2", 2],
  ["3$", 3],
  ["1,000", 1000],
  ["2,50", 2.5],
])("%s is money", (text, usd) => expect(money(text)).toBe(usd));

test.each(["", "0", "-1", "five", "1e3", "0x10", "Infinity", "5€", "0,500", "1,2,3", "5k"])("%j is not money", (text) =>
  expect(() => money(text)).toThrow(/above zero/),
);

test.each([
  ["90s", 90_000],
  ["10m", 600_000],
  ["1h30m", 5_400_000],
  ["1h 30min", 5_400_000],
  ["1.5H", 5_400_000],
  ["500ms", 500],
  ["2 days", 172_800_000],
])("%s is a time", (text, ms) => expect(duration(text)).toBe(ms));

test.each(["", "10", "1h30", "0s", "-5m", "soon", "5 months", "1:30"])("%j is not a time", (text) =>
  expect(() => duration(text)).toThrow(/with its unit/),
);

test("whole numbers", () => {
  expect([wholeNumber("4"), wholeNumber("1,000")]).toEqual([4, 1000]);
  for (const text of ["0", "1.5", "-2", "4x", ""]) expect(() => wholeNumber(text)).toThrow(/whole number/);
});

test("a list grows by repeats and by commas", () => {
  expect(list("B, C", ["A"])).toEqual(["A", "B", "C"]);
  expect(() => list("")).toThrow(/empty/);
});
