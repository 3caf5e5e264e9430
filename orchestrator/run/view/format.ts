// How times, numbers, ids and requests are written for people.
import { parentOf } from "../../../core/protocol/ids.js";
import type { Run } from "../../../core/protocol/run.js";

export const dotted = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join(" · ");

export function elapsed(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const pair = (whole: number, unit: string, part: number, small: string) =>
    `${Math.floor(whole)}${unit}${String(Math.floor(part % 60)).padStart(2, "0")}${small}`;
  if (seconds < 60) return `${seconds}s`;
  return seconds < 3600 ? pair(seconds / 60, "m", seconds, "s") : pair(seconds / 3600, "h", seconds / 60, "m");
}

export function ago(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/** `toLocaleString` would first load its tables, for 10 ms. */
export const figure = (n: number): string => n.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");

/** A task's id without its run's, which every line would repeat. */
export const shortId = (task: string): string => (parentOf(task) ? task.slice(task.indexOf(".") + 1) : "root");

/** What the user asked of a run. A fork keeps its source's prompt, and has a request of its own. */
export const requestOf = ({ root }: Run): string => root.fork?.text ?? root.prompt;
