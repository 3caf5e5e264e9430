// The page's data, from the server or from an embedded snapshot, and the hooks that keep it fresh and send actions.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../core/util/errors.js";
import type { RunAction } from "../action.js";
import type { Listing, Overview, Resources, Row, Snapshot } from "../data.js";

export interface Loaded<T> {
  value?: T;
  error?: string;
}

const POLL_MS = { running: 300, resting: 1500, hidden: 5000 };

/** A hidden tab waits longer, but still polls, so that its title can count new questions. */
function sleep(ms: number): Promise<unknown> {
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

/** `send` resolves to whether the action succeeded. */
export function useAction(task: string): { send(action: RunAction): Promise<boolean>; busy: boolean; error?: string } {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const send = async (action: RunAction) => {
    setState({ busy: true });
    const error = await postAction(runOf(task), action).then(() => undefined, messageOf);
    setState({ busy: false, error });
    return error === undefined;
  };
  return { ...state, send };
}

const embedded = document.getElementById("snapshot")?.textContent;
export const snapshot: Snapshot | undefined = embedded ? JSON.parse(embedded) : undefined;

const token = new URLSearchParams(location.search).get("token");

export const runOf = (task: string): string => task.split(".", 1)[0] ?? task;

async function request<T>(path: string, init?: RequestInit): Promise<T> {
  const response = await fetch(`/api/runs${path}`, { ...init, headers: { authorization: `Bearer ${token}` } }).catch(
    () => Promise.reject(new Error("The dashboard does not answer. If it was stopped, start `cordon ui` again.")),
  );
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const listRuns = (): Promise<Listing[]> => request("");

export async function read<Path extends keyof Resources>(run: string, path: Path, since = 0): Promise<Resources[Path]> {
  if (!snapshot) return request(`/${run}/${path}?since=${since}`);
  const resource = snapshot.resources[path] ?? { error: "This page does not hold that." };
  if ("error" in resource) throw new Error(resource.error);
  return resource.value as Resources[Path];
}

// Under the page's own referrer policy, a browser may withhold the Origin that the server asks for.
const postAction = (run: string, action: RunAction): Promise<unknown> =>
  request(`/${run}/actions`, { method: "POST", body: JSON.stringify(action), referrerPolicy: "strict-origin" });
