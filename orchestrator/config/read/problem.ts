import type { Problem } from "../../../core/protocol/config.js";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";

export interface Where {
  file: string;
  line: number;
}

export const problemAt = ({ file, line }: Where, message: string, severity: Problem["severity"]): Problem => ({
  file,
  line,
  message: oneLine(message, 600),
  severity,
});

export const describeProblem = ({ file, line, message }: Problem): string =>
  `${oneLine(file, 300)}:${line}: ${message}`;

/** A fault at one line of a file that people wrote. Its message is `file:line: cause and cure`. */
export class FileError extends UsageError {
  readonly problem: Problem;

  constructor(where: Where, message: string) {
    const problem = problemAt(where, message, "error");
    super(describeProblem(problem));
    this.problem = problem;
  }
}

/** For a `catch` that outlives one bad file but hides no other fault. */
export function problemOf(error: unknown): Problem {
  if (error instanceof FileError) return error.problem;
  throw error;
}

export const quoted = (value: unknown): string => oneLine(JSON.stringify(value) ?? "nothing", 80);
