const MAX_IDLE = 4;

/** Values that are made once however many ask, and kept for a while after the last holder lets go. */
export class Shared<T> {
  /** In the order of their last use. */
  readonly #slots = new Map<string, { made: Promise<T>; holders: number }>();
  readonly #dispose: (value: T) => void | Promise<void>;

  constructor(dispose: (value: T) => void | Promise<void>) {
    this.#dispose = dispose;
  }

  async hold(key: string, make: () => Promise<T>): Promise<{ value: T; release(): void }> {
    const slot = this.#slots.get(key) ?? { made: make(), holders: 0 };
    this.#slots.delete(key);
    this.#slots.set(key, slot);
    slot.holders++;
    let held = true;
    const release = () => {
      if (held) slot.holders--;
      held = false;
      void this.dropIdle(MAX_IDLE);
    };
    try {
      return { value: await slot.made, release };
    } catch (error) {
      if (this.#slots.get(key) === slot) this.#slots.delete(key);
      throw error;
    }
  }

  dropIdle(keep = 0): Promise<void> {
    const idle = [...this.#slots].filter(([, slot]) => slot.holders === 0).map(([key]) => key);
    return this.#drop(idle.reverse().slice(keep));
  }

  close(): Promise<void> {
    return this.#drop([...this.#slots.keys()]);
  }

  async #drop(keys: string[]): Promise<void> {
    const disposed = keys.map((key) => this.#slots.get(key)?.made.then(this.#dispose));
    for (const key of keys) this.#slots.delete(key);
    await Promise.allSettled(disposed);
  }
}
