// Hooks that read data, keep it fresh, and send orders.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../core/util/errors.js";
import type { Overview, Resources, Row } from "../data.js";
import type { Order } from "../order.js";
import { give, read, runOf, snapshot } from "./source.js";

export interface Loaded<T> {
  value?: T;
  error?: string;
}

const POLL_MS = { running: 300, resting: 1500, hidden: 5000 };

/** A hidden tab rests longer, but still counts new questions in its title. */
function rest(ms: number): Promise<unknown> {
  const signal = AbortSignal.timeout(document.hidden ? POLL_MS.hidden : ms);
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    addEventListener("visibilitychange", resolve, { signal });
  });
}

/** Asks again and again. Polls hold no connection open, so any number of tabs can. */
export function usePoll<T>(next: (last?: T) => Promise<T>, pause: (value?: T) => number): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  useEffect(() => {
    let last: Loaded<T> = {};
    let wanted = true;
    (async () => {
      while (wanted) {
        const { value } = last;
        const now: Loaded<T> = await next(value).then(
          (fresh) => ({ value: fresh }),
          (error) => ({ value, error: messageOf(error) }),
        );
        if (now.value !== value || now.error !== last.error) setLoaded(now);
        last = now;
        if (snapshot) return;
        await rest(pause(now.value));
      }
    })();
    return () => {
      wanted = false;
    };
  }, []);
  return loaded;
}

export type LiveRun = Omit<Overview, "rows"> & { rows: Map<string, Row> };

export const useRun = (run: string): Loaded<LiveRun> =>
  usePoll<LiveRun>(
    async (last) => {
      const news = await read(run, "overview", last?.revision);
      // A run that goes on is drawn again even without news, since its clock moves.
      if (news.revision === last?.revision && news.run.status !== "running") return last;
      return { ...news, rows: new Map([...(last?.rows ?? []), ...news.rows.map((row) => [row.id, row] as const)]) };
    },
    (live) => (live?.run.status === "running" ? POLL_MS.running : POLL_MS.resting),
  );

/** Reads again when `version` changes, one read at a time, and shows the last answer meanwhile. */
export function useResource<Path extends keyof Resources>(
  task: string,
  path: Path,
  version?: unknown,
): Loaded<Resources[Path]> {
  const [loaded, setLoaded] = useState<Loaded<Resources[Path]> & { path?: Path }>({});
  const reading = useRef(Promise.resolve());
  // Before the paint, so that the read does not wait for a frame.
  useLayoutEffect(() => {
    let wanted = true;
    reading.current = reading.current.then(async () => {
      if (!wanted) return;
      await read(runOf(task), path).then(
        (value) => setLoaded({ path, value }),
        (error) => setLoaded({ path, error: messageOf(error) }),
      );
    });
    return () => {
      wanted = false;
    };
  }, [task, path, version]);
  return loaded.path === path ? loaded : {};
}

/** `send` resolves to whether the order was carried out. */
export function useOrder(task: string): { send(order: Order): Promise<boolean>; busy: boolean; error?: string } {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const send = async (order: Order) => {
    setState({ busy: true });
    const error = await give(runOf(task), order).then(() => undefined, messageOf);
    setState({ busy: false, error });
    return error === undefined;
  };
  return { ...state, send };
}
