// Config values and problems, each with its file and line.

import type { Problem } from "../../../core/protocol/config.js";
import { UsageError } from "../../../core/util/errors.js";
import { isRecord } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";

export interface Position {
  file: string;
  line: number;
}

export const problemAt = ({ file, line }: Position, message: string, severity: Problem["severity"]): Problem => ({
  file,
  line,
  message: oneLine(message, 600),
  severity,
});

export const describeProblem = ({ file, line, message }: Problem): string =>
  `${oneLine(file, 300)}:${line}: ${message}`;

/** An error at one line of a config file. Its message is `file:line: ` and then the cause and the fix. */
export class FileError extends UsageError {
  readonly problem: Problem;

  constructor(where: Position, message: string) {
    const problem = problemAt(where, message, "error");
    super(describeProblem(problem));
    this.problem = problem;
  }
}

/** For a `catch` that goes on after a bad file. Any other error is thrown again. */
export function problemOf(error: unknown): Problem {
  if (error instanceof FileError) return error.problem;
  throw error;
}

/** What `read` returns, or the problem with the file. */
export function orProblem<T>(read: () => T): T | Problem {
  try {
    return read();
  } catch (error) {
    return problemOf(error);
  }
}

export const quoted = (value: unknown): string => oneLine(JSON.stringify(value) ?? "nothing", 80);

export type Path = readonly PropertyKey[];
/** The line of a path, or of as much of it as the file has. */
type Locate = (path: Path) => number;

type Member<T> = unknown extends T ? unknown : T extends readonly (infer Item)[] ? Item : T[keyof T];

export const MAX_NESTING = 64;

/** A value from a YAML, JSON or TOML file that remembers where it was written. */
export class Located<T = unknown> implements Position {
  constructor(
    readonly file: string,
    readonly value: T,
    private readonly locate: Locate,
    readonly path: Path = [],
  ) {}

  get line(): number {
    return this.locate(this.path);
  }

  /** Its place in the file, such as `hooks.Stop[0]`. */
  get name(): string {
    const steps = this.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
    return steps.join("").replace(/^\./, "") || "The file";
  }

  at<Key extends keyof NonNullable<T>>(key: Key): Located<NonNullable<T>[Key] | Extract<T, undefined>> {
    return this.with(this.value?.[key] as NonNullable<T>[Key], key);
  }

  /** Another value in the same place, or at a path below it. */
  with<Other>(value: Other, ...below: Path): Located<Other> {
    return new Located(this.file, value, this.locate, [...this.path, ...below]);
  }

  entries(): [string, Located<Member<NonNullable<T>>>][] {
    const members = isRecord(this.value) ? Object.entries(this.value) : [];
    return members.map(([key, value]) => [key, this.with(value as Member<NonNullable<T>>, key)]);
  }

  items(): Located<Member<NonNullable<T>>>[] {
    return Array.isArray(this.value) ? this.value.map((item, index) => this.with(item, index)) : [];
  }

  error(message: string): FileError {
    return new FileError(this, message);
  }
}

export const tooDeep = (where: Position): FileError =>
  new FileError(where, `Values are nested more than ${MAX_NESTING} deep. Flatten them.`);

/** Refuses nesting, a cycle of aliases included, that would overflow the stack of whatever walks the value. */
export function checkNesting(value: unknown, where: Position, depth = 0): void {
  if (typeof value !== "object" || value === null) return;
  if (depth >= MAX_NESTING) throw tooDeep(where);
  for (const member of Object.values(value)) checkNesting(member, where, depth + 1);
}
