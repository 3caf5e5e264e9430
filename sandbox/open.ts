import type { Sandbox } from "./sandbox.js";

/** A backend's sandboxes, from when they begin to open until they have closed. */
export class OpenSandboxes {
  readonly #all = new Set<Promise<Sandbox>>();

  async add(opening: Promise<Sandbox>): Promise<Sandbox> {
    const forget = () => void this.#all.delete(opening);
    this.#all.add(opening);
    opening.catch(forget);
    const sandbox = await opening;
    return { ...sandbox, close: () => sandbox.close().finally(forget) };
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#all].map(async (opening) => (await opening).close()));
  }
}
