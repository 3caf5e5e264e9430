// Holds the terminal for one page, and gives it back on exit, on a signal, and while the job is in the background.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isatty } from "node:tty";
import { matchesKey } from "@earendil-works/pi-tui";
import { beforePrinting } from "../output.js";
import { type Style, styleOf } from "../views/style.js";
import { takeKeyboard } from "./keyboard.js";
import { Region } from "./region.js";

export interface Page {
  /** Whether it takes keys at the moment. */
  readonly listens: boolean;
  render(style: Style, rows: number): string[];
  onKey(key: string): void;
  /** The shell has had the terminal, so what was printed may be out of sight. */
  onReturn?(): void;
}

const FRAME_MS = 100;
/** No signal says that a running job was brought to the foreground. */
const FOREGROUND_POLL_MS = 500;
const MAX_ROWS = 40;
const FATAL: NodeJS.Signals[] = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"];

export class Screen {
  readonly #region = new Region(process.stderr);
  readonly #timers = [
    setInterval(() => this.#draw(), FRAME_MS),
    setInterval(() => this.#visible || this.#resume(), FOREGROUND_POLL_MS),
  ];
  readonly #listeners = Object.entries({
    exit: () => this.close(),
    SIGTSTP: () => this.#suspend(process.pid),
    SIGCONT: () => this.#resume(),
    ...Object.fromEntries(FATAL.map((signal) => [signal, () => this.#dieIfUnhandled(signal)])),
  });
  #visible = inForeground();
  #closed = false;
  #lent = false;
  #releaseKeyboard?: () => void;

  constructor(private readonly page: Page) {
    this.#listen("on");
    beforePrinting(() => {
      this.#region.draw([]);
      queueMicrotask(() => this.#draw());
    });
    queueMicrotask(() => this.#draw());
  }

  /** False in a background job, which the system would stop for touching the keyboard. */
  get visible(): boolean {
    return this.#visible;
  }

  /** Gives the terminal to another program until `work` settles. */
  async lend<T>(work: () => Promise<T>): Promise<T> {
    this.#release();
    this.#lent = true;
    return work().finally(() => (this.#lent = false));
  }

  close(): void {
    this.#closed = true;
    for (const timer of this.#timers) clearInterval(timer);
    this.#listen("off");
    beforePrinting();
    this.#release();
  }

  #listen(how: "on" | "off"): void {
    for (const [event, listener] of this.#listeners) process[how](event, listener);
  }

  #draw(): void {
    if (this.#closed || this.#lent || !this.#visible) return;
    try {
      const rows = Math.max(1, Math.min((process.stderr.rows || 24) - 1, MAX_ROWS));
      const lines = this.page.render(styleOf(process.stderr), rows).slice(-rows);
      // A terminal that has closed is no longer one.
      if (this.page.listens && isatty(0)) this.#releaseKeyboard ??= takeKeyboard((keys) => this.#onKeys(keys));
      else if (this.#releaseKeyboard) this.#release();
      this.#region.draw(lines);
    } catch (error) {
      // Printing the error would draw again, without end.
      this.close();
      throw error;
    }
  }

  #onKeys(keys: string[]): void {
    for (const key of keys) {
      if (this.#closed) return;
      // As the terminal would, this stops the whole job.
      if (matchesKey(key, "ctrl+z")) this.#suspend(0);
      else if (matchesKey(key, "ctrl+\\")) process.kill(process.pid, "SIGQUIT");
      else this.page.onKey(key);
    }
    this.#draw();
  }

  #release(): void {
    this.#region.draw([]);
    this.#releaseKeyboard?.();
    this.#releaseKeyboard = undefined;
  }

  #suspend(target: number): void {
    this.#release();
    this.#listen("off");
    process.kill(target, "SIGTSTP");
    this.#listen("on");
    this.#resume();
  }

  #resume(): void {
    this.#release();
    this.#visible = inForeground();
    if (this.#visible) this.page.onReturn?.();
  }

  #dieIfUnhandled(signal: NodeJS.Signals): void {
    if (process.listenerCount(signal) > 1) return;
    this.close();
    process.kill(process.pid, signal);
  }
}

/** A process with no controlling terminal is under no job control, and counts as in the foreground. */
function inForeground(): boolean {
  const [own, terminals] = processGroups();
  return own === terminals || !(Number(terminals) > 0);
}

/** This process's group, and the one that has its terminal. */
function processGroups(): (string | undefined)[] {
  try {
    const stat = readFileSync("/proc/self/stat", "utf8");
    const [, , own, , , terminals] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return [own, terminals];
  } catch {
    const { stdout } = spawnSync("ps", ["-o", "pgid=", "-o", "tpgid=", "-p", `${process.pid}`], { encoding: "utf8" });
    return stdout?.trim().split(/\s+/) ?? [];
  }
}
