// Where the page's data comes from: the server that sent it, or a snapshot inside it.
import type { Listing, Resources, Snapshot } from "../data.js";
import type { Order } from "../order.js";

const carried = document.getElementById("snapshot")?.textContent;
export const snapshot: Snapshot | undefined = carried ? JSON.parse(carried) : undefined;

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
export const give = (run: string, order: Order): Promise<unknown> =>
  request(`/${run}/orders`, { method: "POST", body: JSON.stringify(order), referrerPolicy: "strict-origin" });
