// How views look: colours, marks and number formats.
import pc from "picocolors";
import { parentOf } from "../../../core/protocol/ids.js";
import type { TaskReport, Verdict } from "../../../core/protocol/report.js";
import { oneLine } from "../../../core/util/text.js";

export type Style = ReturnType<typeof pc.createColors> & {
  /** In columns. It is infinite off a terminal, where nothing is wrapped or cut. */
  width: number;
};

export const isTerminal = (stream: { isTTY?: boolean }): boolean =>
  stream.isTTY === true && process.env.TERM !== "dumb";

export function styleOf(stream: NodeJS.WriteStream = process.stdout): Style {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  const coloured = !NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== "0" : isTerminal(stream));
  return { ...pc.createColors(coloured), width: stream.isTTY ? stream.columns || 80 : Number.POSITIVE_INFINITY };
}

/** For files. */
export const UNSTYLED: Style = { ...pc.createColors(false), width: Number.POSITIVE_INFINITY };

export type State = TaskReport["status"] | Verdict | "waiting";

const MARKS: Record<State, [mark: string, colour: "green" | "red" | "yellow" | "cyan" | "dim"]> = {
  completed: ["✓", "green"],
  supported: ["✓", "green"],
  failed: ["✗", "red"],
  contradicted: ["✗", "red"],
  unverified: ["?", "yellow"],
  unsupported: ["?", "yellow"],
  stale: ["~", "yellow"],
  blocked: ["!", "yellow"],
  limit: ["!", "yellow"],
  interrupted: ["!", "yellow"],
  cancelled: ["-", "dim"],
  skipped: ["-", "dim"],
  running: ["●", "cyan"],
  waiting: ["○", "dim"],
};

export const tint = (style: Style, state: State, text: string = state): string => style[MARKS[state][1]](text);

export const mark = (style: Style, state: State): string => tint(style, state, MARKS[state][0]);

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

const KEY_FIELDS = ["command", "pattern", "file_path", "url", "skill", "description", "status", "task", "host"];

/** A tool call in one line: its tool and its most informative field. */
export function summarizeCall(tool: string, input: unknown, limit = 200): string {
  const fields = new Map(Object.entries(input ?? {}));
  const value = KEY_FIELDS.map((name) => fields.get(name)).find((value) => typeof value === "string");
  return oneLine(`${tool} ${value ?? (fields.size > 0 ? JSON.stringify(input) : "")}`, limit);
}
