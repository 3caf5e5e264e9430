// Containers that are started before they are asked for, since most of a sandbox's cost on Docker is the engine's start.
// Each is used once. Nothing of a task is in one until it is taken.
import type { RunningContainer } from "./containers.js";
import { IDLE_MS } from "./shared-volumes.js";

interface Kind<Container> {
  taken: number;
  spare?: Promise<Container | undefined>;
  idle?: NodeJS.Timeout;
}

/** Keeps one spare of each kind that has been asked for twice. A run with one sandbox thus pays for none. */
export class Spares<Container extends RunningContainer> {
  readonly #kinds = new Map<string, Kind<Container>>();
  readonly #clearing = new Set<Promise<unknown>>();

  /** Any `start` that is given with this key must make the same container. */
  async take(key: string, start: () => Promise<Container>): Promise<Container> {
    const kind = this.#kinds.get(key) ?? { taken: 0 };
    this.#kinds.set(key, kind);
    clearTimeout(kind.idle);
    kind.idle = setTimeout(() => this.#clear(key), IDLE_MS).unref();

    const starting = kind.spare;
    kind.spare = undefined;
    const spare = await starting;
    const ended = spare?.stdio.destroyed;
    if (ended) await spare.remove();
    const container = spare && !ended ? spare : await start();
    // If a spare cannot start, the next task meets that error itself.
    if (++kind.taken > 1 && this.#kinds.get(key) === kind) kind.spare ??= start().catch(() => undefined);
    return container;
  }

  async close(): Promise<void> {
    for (const key of this.#kinds.keys()) this.#clear(key);
    await Promise.all(this.#clearing);
  }

  #clear(key: string): void {
    const { spare, idle } = this.#kinds.get(key) ?? {};
    this.#kinds.delete(key);
    clearTimeout(idle);
    const clearing = spare?.then((container) => container?.remove());
    if (clearing) this.#clearing.add(clearing);
    clearing?.then(() => this.#clearing.delete(clearing));
  }
}
