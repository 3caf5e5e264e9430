import type { ShellSandbox } from "../shell/shell-sandbox.js";

/** A backend's sandboxes, from when they begin to open until they have closed. */
export class OpenSandboxes {
  readonly #all = new Set<Promise<ShellSandbox>>();

  add(opening: Promise<ShellSandbox>): Promise<ShellSandbox> {
    const forget = () => this.#all.delete(opening);
    this.#all.add(opening);
    opening.then(({ closed }) => closed).then(forget, forget);
    return opening;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#all].map(async (opening) => (await opening).close()));
  }
}
