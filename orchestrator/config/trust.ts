// The one check on whatever a repository asks for beyond its sandbox.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { formatList, oneLine } from "../../core/util/text.js";
import type { Position } from "./read/located.js";
import { readState, repositoryKey } from "./state.js";

export interface TrustRequest extends Position {
  /** For people: `the host api.example.com`. */
  what: string;
  /** A hash of what is asked for, so that trust survives other edits to the file and ends when this changes. */
  hash: string;
  /** Whether `cordon trust` has remembered it. */
  trusted: boolean;
}

export const HOW_TO_TRUST = "Run `cordon trust` to allow it, or pass --trust for one run.";

export const untrustedModel = (name: string): string =>
  `The model ${oneLine(name, 60)} is not trusted, and no other is used in its place. ${HOW_TO_TRUST}`;

export const trustFile = (home: string, root: string): string => join(home, "trust", `${repositoryKey(root)}.txt`);

export class Trust {
  readonly requests: TrustRequest[] = [];
  private readonly remembered: Set<string>;

  constructor(
    home: string,
    root: string,
    /** `--trust`. */
    readonly all: boolean,
  ) {
    this.remembered = new Set(readState(trustFile(home, root))?.match(/^[0-9a-f]{64}/gm));
  }

  /** Every request will be refused, so a caller can skip computing its content. */
  get trustsNothing(): boolean {
    return !this.all && this.remembered.size === 0;
  }

  allows({ file, line }: Position, what: string, content?: unknown): boolean {
    const hash = createHash("sha256")
      .update(JSON.stringify([what, content]))
      .digest("hex");
    const trusted = this.remembered.has(hash);
    if (!this.requests.some((other) => other.hash === hash)) {
      this.requests.push({ file, line, what: oneLine(what, Infinity), hash, trusted });
    }
    return this.all || trusted;
  }

  /** One for each file that had something left out. */
  warnings(): string[] {
    const refused = this.requests.filter(({ trusted }) => !trusted && !this.all);
    return [...new Set(refused.map(({ file }) => file))].map((file) => {
      const things = refused.filter((request) => request.file === file).map(({ what }) => oneLine(what));
      return `${oneLine(file)} asks for what is not trusted, so it is left out: ${formatList(things)}. ${HOW_TO_TRUST}`;
    });
  }
}
