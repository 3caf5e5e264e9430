// Progress on a terminal: the tree of tasks, which gives way to a question whenever one is open.

import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";
import { messageOf } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import type { RunView } from "../../../orchestrator/run/view/run.js";
import type { Progress, RunHandle } from "../../api/types.js";
import { print } from "../output.js";
import { canAsk, choose } from "../terminal/ask.js";
import { Region } from "../terminal/region.js";
import { tellingOf } from "../views/events.js";
import { hang, quoted } from "../views/layout.js";
import { questionLines } from "../views/question.js";
import { dotted, mark, shortId, styleOf } from "../views/style.js";
import { treeView } from "../views/tree.js";
import { routeNotices } from "./notice.js";
import type { ProgressView } from "./progress.js";

const FRAME_MS = 100;
const MOST_ROWS = 40;
/** A stream of remarks would push the tree about. The report and the trace have them all. */
const MOST_REMARKS = 20;
const REMARKABLE = new Set(["sent back", "denied", "conflict", "dropped", "warning", "worker", "model"]);
const ANSWERS: Record<Answer, string[]> = { once: ["o", "y", "yes"], always: ["a"], no: ["n"] };

export class LiveProgress implements ProgressView {
  readonly #run: RunHandle;
  readonly #region = new Region(process.stderr);
  readonly #timer = setInterval(() => this.#draw(), FRAME_MS);
  readonly #asked = new Set<string>();
  /** Lines that go above the tree, once no question is in the way. */
  readonly #pending: string[] = [];
  #remarks = 0;
  #view?: RunView;
  #asking?: { id: string; moot: AbortController };

  constructor(run: RunHandle) {
    this.#run = run;
    routeNotices((text) => {
      this.#pending.push(...hang(styleOf(process.stderr), "", quoted(text)), "");
      this.#draw();
    });
  }

  update({ view, events }: Progress): void {
    this.#view = view;
    const style = styleOf(process.stderr);
    for (const event of events) {
      const telling = this.#remarks < MOST_REMARKS ? tellingOf(event) : undefined;
      if (!telling?.state || !REMARKABLE.has(telling.kind)) continue;
      this.#remarks++;
      const text = `${this.#name(event.task)} ${telling.kind}: ${style.dim(telling.text)}`;
      this.#pending.push(...hang(style, `${mark(style, telling.state)} `, text), "");
    }
    if (this.#asking && !view.questions.has(this.#asking.id)) this.#asking.moot.abort();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#asking?.moot.abort();
    this.#region.close();
    routeNotices();
    print(this.#pending.splice(0), process.stderr);
  }

  #draw(): void {
    if (this.#asking) return;
    const question = canAsk() ? this.#nextQuestion() : undefined;
    const style = styleOf(process.stderr);
    const rows = Math.min((process.stderr.rows || 24) - 1, MOST_ROWS);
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
    const moot = new AbortController();
    this.#asking = { id: question.id, moot };
    this.#asked.add(question.id);
    try {
      print(
        [`${style.bold(this.#name(question.task))} asks to make this call:`, ...questionLines(style, question)],
        process.stderr,
      );
      const answer = await choose("  Allow it? [o]nce, [a]lways in this run, [n]o: ", ANSWERS, moot.signal);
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
