export const figure = (n: number): string => n.toLocaleString("en-US");

export const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 }).format;

export const count = (n: number, noun: string): string => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

export const dollars = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 3 : 2)}`;

export const date = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).format;

export const percent = (part: number, whole: number): string => `${(100 * part) / (whole || 1)}%`;

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const pair = (whole: number, unit: string, part: number, small: string) =>
    `${Math.floor(whole)}${unit} ${String(Math.floor(part % 60)).padStart(2, "0")}${small}`;
  if (ms < 1000) return ms < 1 ? "0s" : `${Math.round(ms)}ms`;
  if (seconds < 60) return `${Math.floor(ms / 100) / 10}s`;
  return seconds < 3600 ? pair(seconds / 60, "m", seconds, "s") : pair(seconds / 3600, "h", seconds / 60, "m");
}

/** The multiples of a round step, from 0 up to `most`. There are `wanted` of them at most, beside 0. */
export function ticks(most: number, wanted: number, round: number[] = []): number[] {
  const least = Math.max(1, most / wanted);
  const unit = round.at(-1) ?? 1;
  const power = unit * 10 ** Math.floor(Math.log10(Math.max(1, least / unit)));
  const step = [...round, power, 2 * power, 5 * power].find((one) => one >= least) ?? 10 * power;
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

/** A task's id without its run's. */
export const shortId = (task: string): string => (task.includes(".") ? task.slice(task.indexOf(".") + 1) : "root");
