// One question on the terminal, and which typed lines answer it.

import { askedText } from "../../../core/protocol/ask.js";
import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";

export interface Reply {
  answer: Answer;
  reason?: string;
  /** The user changes the text first. */
  edit?: true;
}

/** A line that is begun sooner than this after a question appears was not typed in reply to it. */
const READING_MS = 500;

const WORDS: Record<Answer, string[]> = { once: ["y", "yes", "o", "once"], always: ["a", "always"], no: ["n", "no"] };

export class Asking {
  readonly #shownAt = performance.now();
  #ready = false;
  #begunInReply = false;

  /** Present if a workflow asks, and not a call. */
  readonly text?: string;

  constructor(readonly question: Question) {
    this.text = askedText(question);
  }

  /** Whether a line that is begun now can answer. Only drawing moves this on, so keys that waited unread come before it. */
  ready(): boolean {
    this.#ready ||= performance.now() - this.#shownAt >= READING_MS;
    return this.#ready;
  }

  /** Takes the first key of each line. A paste, or a line recalled from the history, starts with no letter. */
  begin(key: string): void {
    this.#begunInReply = this.#ready && /^[a-z]$/i.test(key);
  }

  /** Undefined if the line is a message. */
  replyIn(line: string): Reply | undefined {
    if (!this.#begunInReply) return undefined;
    if (this.text && /^e(dit)?$/i.test(line)) return { answer: "once", edit: true };
    const reason = /^no?\s*:(.*)/is.exec(line)?.[1];
    if (reason !== undefined) return { answer: "no", reason: reason.trim() || undefined };
    const answer = (Object.keys(WORDS) as Answer[]).find((one) => WORDS[one].includes(line.toLowerCase()));
    return answer && { answer };
  }
}
