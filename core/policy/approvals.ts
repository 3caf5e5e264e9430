// What an answer of "always" covers. A call can need approval on several grounds, and each must be approved.

/** One reason to ask a person, such as a rule or a hook. */
export interface Ground {
  /** Equal for the calls that one "always" should settle. */
  key: string;
  reason: string;
}

/** A question's key holds one line for each ground. */
export const questionKey = (grounds: Ground[]): string =>
  [...new Set(grounds.map(({ key }) => key.replaceAll("\n", "\\n")))].join("\n");

/** The grounds that the user has approved for the whole run. */
export class StandingApprovals {
  readonly #approved = new Set<string>();

  add(key: string): void {
    for (const ground of key.split("\n")) this.#approved.add(ground);
  }

  /** Whether they settle the question with this key. */
  has(key: string): boolean {
    return key.split("\n").every((ground) => this.#approved.has(ground));
  }
}
