// The page's data, from the server or from an embedded snapshot, and the hooks that keep it fresh and send actions.
import { useEffect, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../core/util/errors.js";
import type { Action } from "../action.js";
import type { ActionResult, Listing, Overview, Resources, Row, Snapshot, Stats } from "../data.js";

export interface Loaded<T> {
  value?: T;
  error?: string;
}

const POLL_MS = { running: 300, resting: 1500, hidden: 5000 };
const RETRY_MS = 1000;

/** A hidden tab waits longer, but still polls, so that its title can count new questions. */
function sleep(ms: number): Promise<unknown> {
  const signal = AbortSignal.timeout(document.hidden ? POLL_MS.hidden : ms);
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    addEventListener("visibilitychange", resolve, { signal });
  });
}

/** Asks again and again. Polls hold no connection open, so any number of tabs can. */
export function usePoll<T>(next: (last?: T) => Promise<T>, pause: (value?: T) => number, known?: T): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({ value: known });
  useEffect(() => {
    let last = loaded;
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
        await sleep(pause(now.value));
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
      const update = await read(run, "overview", last?.revision);
      // A running run is drawn again even if nothing changed, since its clock moves.
      if (update.revision === last?.revision && update.run.status !== "running") return last;
      return { ...update, rows: new Map([...(last?.rows ?? []), ...update.rows.map((row) => [row.id, row] as const)]) };
    },
    (live) => (live?.run.status === "running" ? POLL_MS.running : POLL_MS.resting),
  );

/** Reads again when `version` changes or a read has failed, one read at a time, and shows the last answer meanwhile. */
export function useResource<Path extends keyof Resources>(
  task: string,
  path: Path,
  version?: unknown,
): Loaded<Resources[Path]> {
  const [loaded, setLoaded] = useState<Loaded<Resources[Path]> & { path?: Path }>({});
  const [failures, retry] = useReducer<number, void>((n) => n + 1, 0);
  const reading = useRef(Promise.resolve());
  // Before the paint, so that the read does not wait for a frame.
  useLayoutEffect(() => {
    let wanted = true;
    reading.current = reading.current.then(async () => {
      if (!wanted) return;
      await read(runOf(task), path).then(
        (value) => setLoaded({ path, value }),
        (error) => {
          setLoaded((last) => ({ ...(last.path === path && last), path, error: messageOf(error) }));
          if (!snapshot) sleep(RETRY_MS).then(() => wanted && retry());
        },
      );
    });
    return () => {
      wanted = false;
    };
  }, [task, path, version, failures]);
  return loaded.path === path ? loaded : {};
}

/** `send` resolves to the result, or to nothing if the action failed. */
export function useAction(task: string) {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const send = async (action: Action): Promise<ActionResult | undefined> => {
    setState({ busy: true });
    const { value, error } = await perform(task, action);
    setState({ busy: false, error });
    return value;
  };
  return { ...state, send };
}

const embedded = document.getElementById("snapshot")?.textContent;
export const snapshot: Snapshot | undefined = embedded ? JSON.parse(embedded) : undefined;

const token = new URLSearchParams(location.search).get("token");

export const runOf = (task: string): string => task.split(".", 1)[0] ?? task;

async function request<T>(path: string, init?: RequestInit): Promise<T> {
  const response = await fetch(`/api/${path}`, { ...init, headers: { authorization: `Bearer ${token}` } }).catch(() =>
    Promise.reject(new Error("The dashboard does not answer. If it was stopped, start `cordon ui` again.")),
  );
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const listRuns = (): Promise<Listing[]> => request("runs");

export const readStats = (since: number, by: string): Promise<Stats> => request(`stats?since=${since}&by=${by}`);

export async function read<Path extends keyof Resources>(run: string, path: Path, since = 0): Promise<Resources[Path]> {
  if (!snapshot) return request(`runs/${run}/${path}?since=${since}`);
  const resource = snapshot.resources[path] ?? { error: "This page does not hold that." };
  if ("error" in resource) throw new Error(resource.error);
  return resource.value as Resources[Path];
}

export const perform = (task: string, action: Action): Promise<Loaded<ActionResult>> =>
  request<ActionResult>(action.kind === "start" ? "runs" : `runs/${runOf(task)}/actions`, {
    method: "POST",
    body: JSON.stringify(action),
    // Under the page's own referrer policy, a browser may withhold the Origin that the server asks for.
    referrerPolicy: "strict-origin",
  }).then(
    (value) => ({ value }),
    (error) => ({ error: messageOf(error) }),
  );
