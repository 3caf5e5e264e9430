const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** npm passes on a Ctrl-C that the terminal has already sent to the whole group. That echo is not a second one. */
const ECHO_MS = process.env.npm_lifecycle_event ? 300 : 0;

/** Calls `gently` at the first request to stop, and `atOnce` at a later one. Gives a way to stop listening. */
export function onStop(gently: () => void, atOnce: () => void): () => void {
  let first: number | undefined;
  const listener = (signal: NodeJS.Signals) => {
    if (first === undefined) {
      first = Date.now();
      gently();
    } else if (signal !== "SIGHUP" && Date.now() - first >= ECHO_MS) atOnce();
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}
