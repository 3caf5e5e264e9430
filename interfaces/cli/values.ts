// Values of flags, as people type them. Each parser's complaint follows commander's "... is invalid."
import { InvalidArgumentError } from "commander";

const NUMBER = String.raw`(?:\d+(?:\.\d*)?|\.\d+)`;

export function money(text: string): number {
  const bare = text.trim().replace(/^(?:us)?\$\s*|^usd\s*|\s*(?:usd|dollars?|\$)$/gi, "");
  // A comma before three digits groups thousands. Before one or two, it is a decimal comma.
  const digits = /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(bare)
    ? bare.replaceAll(",", "")
    : bare.replace(/^(\d+),(\d{1,2})$/, "$1.$2");
  if (new RegExp(`^${NUMBER}$`).test(digits) && Number(digits) > 0) return Number(digits);
  const eaten =
    text === "" || text === "0" ? " The shell may have taken $5 or $10 for a variable: leave out the $." : "";
  throw new InvalidArgumentError(`Give dollars above zero, such as 5 or 0.50.${eaten}`);
}

const UNITS: [RegExp, number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000],
];

/** In milliseconds. A bare number is refused, since tools disagree on whether it means seconds or minutes. */
export function duration(text: string): number {
  let ms = 0;
  const rest = text.toLowerCase().replace(new RegExp(String.raw`(${NUMBER})\s*([a-z]+)`, "g"), (_, amount, unit) => {
    ms += Number(amount) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? Number.NaN);
    return "";
  });
  if (rest.trim() === "" && ms >= 1 && Number.isFinite(ms)) return Math.round(ms);
  throw new InvalidArgumentError("Give a time above zero with its unit, such as 90s, 10m or 1h30m.");
}

export function wholeNumber(text: string): number {
  const digits = text.trim().replace(/[,_](?=\d{3}\b)/g, "");
  if (/^\d{1,9}$/.test(digits) && Number(digits) > 0) return Number(digits);
  throw new InvalidArgumentError("Give a whole number above zero.");
}

export function aboveZero(text: string): number {
  if (new RegExp(`^${NUMBER}$`).test(text.trim()) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a number above zero, such as 2 or 0.5.");
}

/** In megabytes, which is also what a bare number means. */
export function memorySize(text: string): number {
  const [, amount, unit] = new RegExp(`^(${NUMBER}) ?(?:([mg])i?b?)?$`).exec(text.trim().toLowerCase()) ?? [];
  const megabytes = Number(amount) * (unit === "g" ? 1024 : 1);
  if (megabytes >= 16) return megabytes;
  throw new InvalidArgumentError("Give a size of 16m or more, such as 512m or 4g.");
}

/** An empty value is most often an unset shell variable, and must not pass for an absent flag. */
export function filled(text: string): string {
  if (text.trim() !== "") return text;
  throw new InvalidArgumentError("It is empty. Give a value, or leave the flag out.");
}

/** For a flag that may be repeated, or given a list with commas. */
export const list = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...filled(text)
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean),
];
