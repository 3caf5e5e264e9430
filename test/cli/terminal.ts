// A command on a real pseudo-terminal, with an emulator that shows what a person would see.
import { EventEmitter, once } from "node:events";
import xterm from "@xterm/headless";
import { shellWord } from "../../core/protocol/names.js";
import { type Env, packagePath } from "../../core/util/places.js";
import type { World } from "../support/world.js";

export function screenOf(cols: number, rows: number) {
  const emulator = new xterm.Terminal({ cols, rows, allowProposedApi: true, convertEol: true, scrollback: 5000 });
  return {
    resize: (columns: number) => emulator.resize(columns, rows),
    write: (text: string) => new Promise<void>((resolve) => emulator.write(text, resolve)),
    /** The cursor's line, up to the cursor. */
    beforeCursor(): string | undefined {
      const { active } = emulator.buffer;
      return active.getLine(active.baseY + active.cursorY)?.translateToString(false, 0, active.cursorX);
    },
    /** With all that has scrolled off the top. */
    text(): string {
      const { active } = emulator.buffer;
      const lines = Array.from({ length: active.length }, (_, row) => active.getLine(row)?.translateToString(true));
      return lines.join("\n").trimEnd();
    },
  };
}

/** Shorter than a test's own limit, so that a failure shows the screen. */
const PATIENCE_MS = 15_000;

export function onTerminal(w: World, argv: string[], { cols = 100, rows = 30, env = {} as Env, cwd = w.repo } = {}) {
  const command = `stty cols ${cols} rows ${rows}; exec ${argv.map(shellWord).join(" ")}`;
  const started = w.launch("script", ["-qefc", command, "/dev/null"], { TERM: "xterm", SHELL: "/bin/sh", ...env }, cwd);
  const screen = screenOf(cols, rows);
  const changes = new EventEmitter();
  let over = false;
  started.child.stdout.on("data", (text) => screen.write(text).then(() => changes.emit("change")));
  const done = started.done.then(async ({ code, stdout }) => {
    await screen.write("");
    over = true;
    changes.emit("change");
    return { code, raw: stdout, screen: screen.text() };
  });
  return {
    done,
    close: () => started.kill(),
    beforeCursor: screen.beforeCursor,
    type: (keys: string) => started.child.stdin.write(keys),
    paste: (text: string) => started.child.stdin.write(`\x1b[200~${text}\x1b[201~`),
    async shows(pattern: RegExp): Promise<string> {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      while (!pattern.test(screen.text())) {
        if (over) throw new Error(`It ended without showing ${pattern}:\n${screen.text()}`);
        await once(changes, "change", { signal }).catch(() => {
          throw new Error(`It never showed ${pattern}:\n${screen.text()}`);
        });
      }
      return screen.text();
    },
  };
}

export const CORDON = [process.execPath, packagePath("dist", "cordon.js")];
