import type { Duplex } from "node:stream";
import { SandboxDied } from "../sandbox.js";
import { Lane } from "./lane.js";

/** Requests beyond this many at once wait their turn. One more lane is kept for signals. */
const PARALLEL_LANES = 6;

/** A sandbox's lanes, opened as they are needed. They live and die together. */
export class Lanes {
  readonly #open: () => Promise<Duplex>;
  readonly #greeting: string;
  readonly #all = new Set<Lane>();
  readonly #idle: Lane[] = [];
  readonly #waiting: (() => void)[] = [];
  #busy = 0;
  #signals?: Promise<Lane>;
  #death?: SandboxDied;

  constructor(open: () => Promise<Duplex>, greeting: string) {
    this.#open = open;
    this.#greeting = greeting;
  }

  async use<T>(work: (lane: Lane) => Promise<T>): Promise<T> {
    if (this.#busy < PARALLEL_LANES) this.#busy++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let lane: Lane | undefined;
    try {
      this.assertAlive();
      lane = this.#idle.pop() ?? (await this.open());
      return await work(lane);
    } finally {
      if (lane) this.#idle.push(lane);
      const next = this.#waiting.shift();
      if (next) next();
      else this.#busy--;
    }
  }

  /** A lane outside the pool. */
  async open(): Promise<Lane> {
    this.assertAlive();
    const lane = new Lane(await this.#open(), () => this.end("The sandbox ended while it was in use."));
    this.#all.add(lane);
    if (this.#death) lane.fail(this.#death);
    else lane.send(this.#greeting);
    return lane;
  }

  /** Signals a process group, however busy the other lanes are. */
  signal(group: number, name: "TERM" | "KILL"): void {
    this.#signals ??= this.open();
    this.#signals.then(
      (lane) => lane.send(`kill -${name} -- -${group}`),
      () => this.end("The sandbox could not stop a command."),
    );
  }

  assertAlive(): void {
    if (this.#death) throw this.#death;
  }

  end(reason: string): void {
    this.#death ??= new SandboxDied(reason);
    for (const lane of this.#all) lane.fail(this.#death);
    this.#all.clear();
  }
}
