import { addAbortListener, setMaxListeners } from "node:events";
import type { Ending } from "../../core/protocol/report.js";
import { type Cancellation, type Lease, LeaseLost } from "../../core/store/store.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import { Stop } from "./signals.js";
import type { TaskState } from "./state/task-state.js";
import type { WorkerServices } from "./task.js";

/** Joins all that can cut an activation short into one signal. */
export class Interrupts {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  #listeners: Disposable[] = [];
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly worker: WorkerServices,
    private readonly lease: Lease,
    private readonly state: TaskState,
  ) {
    setMaxListeners(0, this.signal);
  }

  /** Call it once the turn, and so its deadline, is known. */
  watch(): void {
    const { lease, worker } = this;
    this.#on(worker.closing, () => worker.closing.reason);
    this.#on(lease.lost, () => new LeaseLost(`The lock on ${lease.task} is lost.`));
    this.#on(lease.cancelled, () => new Stop(this.#outOfTime() ?? cancelled(lease.cancelled.reason)));
    this.#watchDeadline();
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const listener of this.#listeners) listener[Symbol.dispose]();
  }

  #on(signal: AbortSignal, reason: () => unknown): void {
    const abort = () => this.#controller.abort(reason());
    if (signal.aborted) abort();
    else this.#listeners.push(addAbortListener(signal, abort));
  }

  #watchDeadline(): void {
    const ending = this.#outOfTime();
    const deadline = this.state.turn?.deadline;
    if (ending) this.#controller.abort(new Stop(ending));
    else if (deadline) {
      this.#timer = setTimeout(() => this.#watchDeadline(), Math.min(deadline.at - Date.now(), LONGEST_TIMER_MS));
    }
  }

  #outOfTime(): Ending | undefined {
    const deadline = this.state.turn?.deadline;
    if (!deadline || deadline.at > Date.now()) return undefined;
    const whose = deadline.task === this.lease.task ? "Its" : `Task ${deadline.task}'s`;
    const fault = this.state.turn?.fault;
    const cause = fault ? ` The model was being tried again after this: ${fault}` : "";
    return { status: "limit", reason: `${whose} time ran out.${cause}`, stoppedBy: deadline.task };
  }
}

const cancelled = ({ task, reason }: Cancellation): Ending => ({ status: "cancelled", reason, stoppedBy: task });
