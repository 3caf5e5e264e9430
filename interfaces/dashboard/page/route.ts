// The current view is kept in the address, as `#task/tab/claim`, so links and the Back button work.
import { useEffect, useState } from "preact/hooks";
import { snapshot } from "./loading.js";

export const TABS = ["report", "steps", "diff", "context"] as const;
export type Tab = (typeof TABS)[number];

export interface Route {
  /** Absent for the list of runs and for spending. */
  task?: string;
  stats: boolean;
  tab: Tab;
  claim?: string;
}

export const STATS = "#stats";

export const linkTo = (task: string, tab: Tab = "report", claim?: string): string =>
  `#${[task, tab, claim].filter(Boolean).join("/")}`;

function current(): Route {
  const [task = "", tab, claim] = location.hash.slice(1).split("/");
  return {
    task: /^[a-z][a-z0-9]{7}(\.[\w-]+)*$/.test(task) ? task : snapshot?.task,
    stats: location.hash === STATS,
    tab: TABS.find((name) => name === tab) ?? "report",
    claim: claim || undefined,
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}
