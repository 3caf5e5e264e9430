import { decodeName, shellWord } from "../../core/protocol/names.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import type { CommandOptions, CommandResult } from "../sandbox.js";
import { type Lane, nonce } from "./lane.js";
import type { Lanes } from "./lanes.js";
import { Output } from "./output.js";
import { assignments, words } from "./words.js";

const TERM_GRACE_MS = 1000;
const KILL_GRACE_MS = 15_000;
const TIMED_OUT = 124;

/** Runs one command on a lane. `begin` and `finish` in scripts.ts are the other half. */
export async function runCommand(
  lanes: Lanes,
  lane: Lane,
  command: string,
  options: CommandOptions & { cwd: string },
): Promise<CommandResult> {
  const { signal, separateStderr } = options;
  signal?.throwIfAborted();
  const [outputEnd, outcomeMark, stderrMark, stderrEnd] = [nonce(), nonce(), nonce(), nonce()];
  const watch = command.includes("|") ? '"$watch_pipelines"' : '"$watch_folder"';
  const input = shellWord(options.stdin?.replaceAll("\0", "") ?? "");
  lane.send(
    [
      `id=$((id + 1)) input=${input} errors=${separateStderr ? "1" : ""}`,
      separateStderr ? `exec 6> >(collect '${stderrMark}' '${stderrEnd}')` : "",
      `begin '${outputEnd}' ${watch} ${words([command, options.cwd, ...assignments(options.env)])}`,
    ].join("\n"),
  );

  const output = new Output();
  const group = lane.take("\n").then((line) => Number(line.toString()));
  const stopper = stopperOf(lanes, group);
  let timedOut = false;
  const timer = setTimeout(
    () => {
      timedOut = true;
      stopper.stop();
    },
    Math.min(options.timeoutMs, LONGEST_TIMER_MS),
  );
  signal?.addEventListener("abort", stopper.stop);
  try {
    await group;
    await lane.until(outputEnd, output.add);
    const release = `printf '\\n%s\\n' '${stderrMark}' >&6 || printf %s '${stderrEnd}'; exec 6>&-`;
    lane.send(`finish '${outcomeMark}'; input=; ${separateStderr ? release : ""}`);
    await lane.until(outcomeMark);
    const outcome = await lane.take(outcomeMark);
    const stderr = separateStderr ? (await lane.take(stderrEnd)).toString() : "";
    signal?.throwIfAborted();
    const [status, stage, ...folder] = decodeName(outcome).split(" ");
    return {
      exit: Number(status) || (timedOut ? TIMED_OUT : 0),
      failedStage: /^\d+$/.test(stage ?? "") ? Number(stage) : 1,
      timedOut,
      output: output.toString(),
      stderr,
      cwd: folder.join(" ") || options.cwd,
    };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", stopper.stop);
    await stopper.done();
  }
}

/** Stops a process group: TERM, then KILL, even if its leader has gone. If the lane stays silent, all is over. */
function stopperOf(lanes: Lanes, group: Promise<number>) {
  const timers: NodeJS.Timeout[] = [];
  const send = (name: "TERM" | "KILL") =>
    group.then(
      (id) => (id > 1 ? lanes.signal(id, name) : undefined),
      () => {},
    );
  return {
    stop() {
      if (timers.length > 0) return;
      send("TERM");
      timers.push(
        setTimeout(send, TERM_GRACE_MS, "KILL"),
        setTimeout(() => lanes.end("The sandbox stopped answering."), KILL_GRACE_MS),
      );
    },
    async done() {
      for (const timer of timers) clearTimeout(timer);
      if (timers.length > 0) await send("KILL");
    },
  };
}
