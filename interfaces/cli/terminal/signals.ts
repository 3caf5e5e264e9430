const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** One request can arrive twice: `timeout` signals the process and then its group, and npm passes on a Ctrl-C. */
const ECHO_MS = process.env.npm_lifecycle_event ? 200 : 5;

/** Calls `gently` at the first request to stop, and `atOnce` at any after that. Gives a way to stop listening. */
export function onStop(gently: () => void, atOnce: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let stopping = false;
  const listener = (signal: NodeJS.Signals) => {
    if (stopping && signal !== "SIGHUP") atOnce();
    timer ??= setTimeout(() => {
      stopping = true;
      gently();
    }, ECHO_MS);
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    clearTimeout(timer);
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}
