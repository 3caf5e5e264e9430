// How views look: colours and marks.
import pc from "picocolors";
import type { TaskReport, Verdict } from "../../../core/protocol/report.js";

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
