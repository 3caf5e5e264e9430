// A run on a terminal: its tree, the chosen task's last steps, a line that steers that task, and its questions.

import { fstatSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { matchesKey } from "@earendil-works/pi-tui";
import { askedText } from "../../../core/protocol/ask.js";
import type { Event } from "../../../core/protocol/events.js";
import type { Answer } from "../../../core/protocol/mail.js";
import { MERGE_QUEUE } from "../../../core/protocol/run.js";
import { messageOf } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { dotted, shortId } from "../../../orchestrator/run/view/format.js";
import { summarizeEvent } from "../../../orchestrator/run/view/summary.js";
import type { RunView, TaskView } from "../../api/index.js";
import type { Progress } from "../../api/types.js";
import { editText } from "../editor.js";
import { notice, print } from "../output.js";
import { type FollowedRun, type ProgressView, plainProgress } from "../progress.js";
import { canAsk } from "../terminal.js";
import { LastSteps } from "../views/last-steps.js";
import { cut, hangingIndent } from "../views/layout.js";
import { questionLines } from "../views/report.js";
import { mark, type Style, styleOf } from "../views/style.js";
import { choosableTasks, treeView } from "../views/tree.js";
import { Asking, type Reply } from "./asking.js";
import { draft } from "./draft.js";
import { type Page, Screen } from "./screen.js";

/** Too many notices would keep moving the tree. The report and the trace have them all. */
const MAX_NOTICES = 20;
const NOTABLE = new Set(["sent back", "denied", "conflict", "dropped", "warning", "worker", "model"]);
const MAX_STEP_ROWS = 12;
const TYPING_PAUSE_MS = 1500;

const ANSWERS: Record<Answer, { will: string; done: string }> = {
  once: { will: "allows it once", done: "Allowed once." },
  always: { will: "allows it for the rest of the run", done: "Allowed for the rest of the run." },
  no: { will: "denies it", done: "Denied." },
};

export class LiveProgress implements ProgressView, Page {
  readonly #screen = new Screen(this);
  readonly #inBackground: ProgressView;
  readonly #hasKeyboard = canAsk();
  /** The next command of a pipeline may be a pager, which reads the same keys. */
  readonly #sharesKeyboard = fstatSync(1).isFIFO();
  readonly #steps = new LastSteps();
  readonly #answered = new Set<string>();
  /** Notices wait while a question is open, so that none comes between the call and its answer. */
  readonly #held: string[] = [];
  #notices = 0;
  #deliveries = Promise.resolve();
  #delivered = 0;
  #typedAt = -Infinity;
  #view?: RunView;
  #chosen: string;
  #asking?: Asking;

  constructor(
    private readonly run: FollowedRun,
    private readonly options: { since: number; watchOnly?: boolean },
  ) {
    this.#chosen = run.id;
    this.#inBackground = plainProgress(run, options.since);
  }

  update({ view, events }: Progress): void {
    this.#view = view;
    for (const event of events) this.#steps.add(event);
    if (!this.#screen.visible) {
      this.#inBackground.update({ view, events });
      return;
    }
    for (const event of events) if (event.at >= this.options.since) this.#noteIfNotable(event);
    if (this.#asking && !view.questions.has(this.#asking.question.id)) this.#endQuestion("It is no longer open.");
    if (!this.#asking) print(this.#held.splice(0), process.stderr);
  }

  async close(): Promise<boolean> {
    const delivered = this.#delivered;
    // Otherwise the rest of a message would go to the shell.
    while (draft.text && performance.now() - this.#typedAt < TYPING_PAUSE_MS) await sleep(50);
    this.#screen.close();
    print(this.#held.splice(0), process.stderr);
    await this.#deliveries;
    return this.#delivered > delivered;
  }

  get listens(): boolean {
    return this.#hasKeyboard && (!this.#sharesKeyboard || this.#asking !== undefined);
  }

  render(style: Style, rows: number): string[] {
    const view = this.#view;
    if (!view) return [];
    if (this.#hasKeyboard) this.#asking ??= this.#askNext(style, view);
    const task = view.tasks.get(this.#chosen) ?? view.root;
    const line = this.listens ? draft.render(style, this.#hint(view, task)) : [];
    // The tree would push a long call out of sight.
    if (this.#asking) {
      const choices =
        this.#asking.text === undefined
          ? `  ${style.yellow("Allow it?")} [y]es once, [a]lways in this run, [n]o`
          : `  ${style.yellow("Approve it?")} [y]es, ${this.#asking.text && "[e]dit, "}[n]o, or type what should change`;
      return [
        ...(this.#asking.ready() ? hangingIndent({ ...style, width: style.width - 1 }, "", choices) : [""]),
        ...line,
      ];
    }

    const room = rows - line.length;
    const stepRows = Math.min(MAX_STEP_ROWS, Math.floor(room / 2)) - 2;
    const steps = this.#steps.view(style, task, stepRows);
    const title = steps.length > 0 ? ["", cut(style.bold(this.#name(task.id)), style.width - 1)] : [];
    const treeRows = room - (stepRows > 0 ? stepRows + 2 : 0);
    const chosen = this.listens && view.tasks.size > 1 ? task : undefined;
    return [...treeView(style, view, this.run.info, treeRows, Date.now(), chosen), ...title, ...steps, ...line];
  }

  onKey(key: string): void {
    if (matchesKey(key, "ctrl+c")) process.kill(process.pid, "SIGINT");
    else if (matchesKey(key, "tab")) this.#choose(1);
    else if (matchesKey(key, "shift+tab")) this.#choose(-1);
    else this.#type(key);
  }

  onReturn(): void {
    this.#asking = undefined;
  }

  #type(key: string): void {
    this.#typedAt = performance.now();
    if (!draft.text) this.#asking?.begin(key);
    // Programs that drive a terminal end their lines with a line feed.
    const text = draft.press(key === "\n" && this.#asking?.replyIn(draft.text) ? "\r" : key);
    if (text === undefined) return;
    const reply = this.#asking?.replyIn(text);
    if (this.#asking && reply?.edit) this.#edit(this.#asking);
    else if (this.#asking && reply) this.#answer(this.#asking.question.id, reply);
    // One letter is an answer that came too soon or too late, and would only puzzle the agent.
    else if (/^[a-z]$/i.test(text))
      notice(`"${text}" did nothing. An answer counts only if you type it after "Allow it?"`);
    else this.#send(text);
  }

  #choose(step: number): void {
    const task = this.#view?.tasks.get(this.#chosen);
    if (!this.#view || !task) return;
    const tasks = choosableTasks(this.#view, task);
    this.#chosen = (tasks.at((tasks.indexOf(task) + step) % tasks.length) ?? task).id;
  }

  #hint(view: RunView, task: TaskView): string {
    const reply = this.#asking?.replyIn(draft.text);
    if (reply?.edit) return "Enter opens it in your editor";
    if (!reply && draft.text && this.#asking?.text !== undefined && !task.parent)
      return "Enter sends it as your answer";
    if (reply) return `Enter ${ANSWERS[reply.answer].will}${reply.reason ? ", and gives that reason" : ""}`;
    const sends = `Enter sends to ${task.parent ? "task " : ""}${shortId(task.id)}`;
    if (this.#asking && draft.text) return dotted(`${sends}, and is no answer`, "Esc clears the line");
    return dotted(
      this.#asking ? "Answer, then Enter · n: REASON also says why" : task.agent !== MERGE_QUEUE && sends,
      !this.#asking && view.tasks.size > 1 && "Tab chooses a task",
      this.options.watchOnly ? "Ctrl-C stops watching" : "Ctrl-C cancels",
    );
  }

  #send(text: string): void {
    if (this.#view?.tasks.get(this.#chosen)?.agent === MERGE_QUEUE) {
      draft.restore(text);
      notice("The merge queue reads no messages. Choose one of its tasks with Tab.");
      return;
    }
    const to = this.#chosen;
    draft.record(text, `to ${this.#name(to)}: `);
    this.#deliver(
      () => this.run.send(text, to),
      () => draft.restore(text),
    );
  }

  #askNext(style: Style, { questions, always }: RunView): Asking | undefined {
    const question = [...questions.values()].find(({ id, key }) => !this.#answered.has(id) && !always.has(key));
    if (!question) return undefined;
    const asker = `${style.bold(this.#name(question.task))} ${askedText(question) === undefined ? "asks to make this call" : "asks"}:`;
    print([asker, ...questionLines(style, question)], process.stderr);
    return new Asking(question);
  }

  #answer(id: string, { answer, reason }: Reply): void {
    this.#answered.add(id);
    const isApproval = answer !== "no" && this.#asking?.text !== undefined;
    this.#endQuestion(isApproval ? "Approved." : reason ? `Denied: ${oneLine(reason, 500)}` : ANSWERS[answer].done);
    this.#deliver(
      () => this.run.answer(id, answer, reason),
      () => this.#answered.delete(id),
    );
  }

  #edit({ question, text = "" }: Asking): void {
    this.#screen
      .lend(() => editText(text))
      .then(
        (edited) => this.#answer(question.id, { answer: "once", reason: edited }),
        (error) => notice(messageOf(error)),
      );
  }

  #endQuestion(outcome: string): void {
    this.#asking = undefined;
    print([...hangingIndent(styleOf(process.stderr), "  ", outcome), "", ...this.#held.splice(0)], process.stderr);
  }

  /** One at a time, so that messages arrive in the order in which they were typed. */
  #deliver(action: () => Promise<void>, undo: () => void): void {
    this.#deliveries = this.#deliveries.then(action).then(
      () => void this.#delivered++,
      (error) => {
        notice(`That was not delivered. ${messageOf(error)}`);
        undo();
      },
    );
  }

  #noteIfNotable(event: Event): void {
    const summary = this.#notices < MAX_NOTICES ? summarizeEvent(event) : undefined;
    if (!summary?.state || !NOTABLE.has(summary.kind)) return;
    this.#notices++;
    const style = styleOf(process.stderr);
    const text = `${this.#name(event.task)} ${summary.kind}: ${style.dim(summary.text)}`;
    this.#held.push(...hangingIndent(style, `${mark(style, summary.state)} `, text), "");
  }

  #name(id: string): string {
    const task = this.#view?.tasks.get(id);
    const description = !!task?.parent && oneLine(task.description, 40);
    return `${oneLine(task?.agent ?? "", 40)} (${dotted(shortId(id), description)})`;
  }
}
