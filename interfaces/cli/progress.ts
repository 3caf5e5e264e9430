// A run's progress on standard error: a live tree on a terminal, and plain lines elsewhere.

import type { Event } from "../../core/protocol/events.js";
import type { Answer } from "../../core/protocol/mail.js";
import type { Question } from "../../core/protocol/report.js";
import { messageOf } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import type { RunView } from "../api/index.js";
import type { Progress, RunHandle } from "../api/types.js";
import { print, routeNotices } from "./output.js";
import { canAsk, choose, Region } from "./terminal.js";
import { summarizeEvent } from "./views/events.js";
import { hangingIndent, printable } from "./views/layout.js";
import { questionLines } from "./views/report.js";
import { dotted, elapsed, isTerminal, mark, shortId, styleOf } from "./views/style.js";
import { queueCounts, treeView } from "./views/tree.js";

/** Shows a run on standard error as it goes. */
interface ProgressView {
  update(progress: Progress): void;
  close(): void;
}

export const progressView = (run: RunHandle): ProgressView =>
  isTerminal(process.stderr) ? new LiveProgress(run) : plainProgress(run);

const ALWAYS = new Set<Event["type"]>([
  "model.tool_requested",
  "subagent.started",
  "subagent.merged",
  "compaction.completed",
  "verification.started",
]);

const QUEUE_EVENTS = new Set<Event["type"]>(["queue.opened", "queue.dropped", "subagent.reported"]);
/** A batch has too many calls for a log. The trace has them. */
const CALL_EVENTS = new Set<Event["type"]>(["model.tool_requested", "tool.completed"]);

/** Progress for logs: one line for each notable event. */
const plainProgress = ({ info }: RunHandle): ProgressView => ({
  update({ events, view }) {
    const lines = events.flatMap((event) => {
      const isReviewer = view.tasks.get(event.task)?.reviewer;
      const summary = (info.batch || isReviewer) && CALL_EVENTS.has(event.type) ? undefined : summarizeEvent(event);
      // A set-up error is printed anyway when the command ends.
      if (event.type === "turn.stopped" && event.setup && event.task === info.id) return [];
      // The "sent back" line has already reported this.
      if (event.type === "tool.completed" && event.tool === "Report" && event.outcome === "error") return [];
      const isLongWait = event.type === "task.parked" && event.until !== undefined && event.waitsFor !== "children";
      if (!summary || !(summary.state || isLongWait || ALWAYS.has(event.type))) return [];
      const lead = `[${elapsed(event.at - info.createdAt)}] ${shortId(event.task)}`;
      // A reviewer that refuses has completed too, which would read as good news.
      if (isReviewer && event.type === "turn.stopped" && event.status === "completed")
        return [`${lead} verdict: ${oneLine(`${event.reason} ${event.summary}`, 600)}`];
      const isOpen = event.type === "approval.requested" && view.questions.has(event.id);
      const advice = isOpen ? [`${lead} waits for: cordon approve ${event.id}, or cordon deny ${event.id}`] : [];
      return [`${lead} ${summary.kind}: ${summary.text}`, ...advice];
    });
    const settled = events.findLast(({ task, type }) => task === info.id && QUEUE_EVENTS.has(type));
    if (view.queue && settled) lines.push(`[${elapsed(settled.at - info.createdAt)}] ${queueCounts(view.queue)}`);
    print(lines, process.stderr);
  },
  close() {},
});

const FRAME_MS = 100;
const MAX_ROWS = 40;
/** Too many notices would keep moving the tree. The report and the trace have them all. */
const MAX_NOTICES = 20;
const NOTABLE = new Set(["sent back", "denied", "conflict", "dropped", "warning", "worker", "model"]);
const ANSWERS: Record<Answer, string[]> = { once: ["o", "y", "yes"], always: ["a"], no: ["n"] };

/** Progress on a terminal: the tree of tasks, which is replaced by a question whenever one is open. */
class LiveProgress implements ProgressView {
  readonly #run: RunHandle;
  readonly #region = new Region(process.stderr);
  readonly #timer = setInterval(() => this.#draw(), FRAME_MS);
  readonly #asked = new Set<string>();
  /** Lines that go above the tree, once no question is in the way. */
  readonly #pending: string[] = [];
  #notices = 0;
  #view?: RunView;
  #asking?: { id: string; prompt: AbortController };

  constructor(run: RunHandle) {
    this.#run = run;
    routeNotices((text) => {
      this.#pending.push(...hangingIndent(styleOf(process.stderr), "", printable(text)), "");
      this.#draw();
    });
  }

  update({ view, events }: Progress): void {
    this.#view = view;
    const style = styleOf(process.stderr);
    for (const event of events) {
      const summary = this.#notices < MAX_NOTICES ? summarizeEvent(event) : undefined;
      if (!summary?.state || !NOTABLE.has(summary.kind)) continue;
      this.#notices++;
      const text = `${this.#name(event.task)} ${summary.kind}: ${style.dim(summary.text)}`;
      this.#pending.push(...hangingIndent(style, `${mark(style, summary.state)} `, text), "");
    }
    if (this.#asking && !view.questions.has(this.#asking.id)) this.#asking.prompt.abort();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#asking?.prompt.abort();
    this.#region.close();
    routeNotices();
    print(this.#pending.splice(0), process.stderr);
  }

  #draw(): void {
    if (this.#asking) return;
    const question = canAsk() ? this.#nextQuestion() : undefined;
    const style = styleOf(process.stderr);
    const rows = Math.min((process.stderr.rows || 24) - 1, MAX_ROWS);
    const tree = this.#view && !question ? treeView(style, this.#view, this.#run.info, rows, Date.now()) : [];
    this.#region.draw(tree, this.#pending.splice(0));
    if (question) void this.#ask(question);
  }

  #nextQuestion(): Question | undefined {
    const { questions, always } = this.#view ?? {};
    return [...(questions?.values() ?? [])].find(({ id, key }) => !this.#asked.has(id) && !always?.has(key));
  }

  async #ask(question: Question): Promise<void> {
    const style = styleOf(process.stderr);
    const prompt = new AbortController();
    this.#asking = { id: question.id, prompt };
    this.#asked.add(question.id);
    try {
      print(
        [`${style.bold(this.#name(question.task))} asks to make this call:`, ...questionLines(style, question)],
        process.stderr,
      );
      const answer = await choose("  Allow it? [o]nce, [a]lways in this run, [n]o: ", ANSWERS, prompt.signal);
      if (answer) await this.#run.answer(question.id, answer);
      print([""], process.stderr);
    } catch (error) {
      this.#pending.push(oneLine(messageOf(error)));
    } finally {
      this.#asking = undefined;
    }
  }

  #name(id: string): string {
    const task = this.#view?.tasks.get(id);
    return `${oneLine(task?.agent ?? "", 40)} (${dotted(shortId(id), oneLine(task?.description ?? "", 40))})`;
  }
}
