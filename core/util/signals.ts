import { setImmediate } from "node:timers/promises";

const ENDING = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** A signal that would end the process aborts `work` instead, and ends the process once `work` has cleaned up. */
export async function deferSignals<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  let received: NodeJS.Signals | undefined;
  const defer = (name: NodeJS.Signals) => {
    received = name;
    stop.abort(new Error(`Stopped by ${name}.`));
  };
  const unhandled = ENDING.filter((name) => process.listenerCount(name) === 0);
  for (const name of unhandled) process.once(name, defer);
  try {
    return await work(stop.signal);
  } finally {
    // A signal that came during synchronous work is delivered only as the event loop turns.
    await setImmediate();
    await setImmediate();
    for (const name of unhandled) process.off(name, defer);
    if (received) process.kill(process.pid, received);
  }
}
