import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { World } from "../support/world.js";

/** Starts `cordon ui`. `read` and `order` ask as its page does. */
export async function dashboard(w: World, ...args: string[]) {
  const ui = w.start(["ui", ...args]);
  const url = await ui.line(/^http/);
  const { origin, searchParams } = new URL(url);
  const token = searchParams.get("token") ?? "";
  const headers = { authorization: `Bearer ${token}`, origin };
  const ask = (path: string, init = {}) => fetch(`${origin}/api/runs${path}`, { headers, ...init });
  const read = async (path: string) => (await ask(path)).json();
  const order = (run: string, body: unknown) => ask(`/${run}/actions`, { method: "POST", body: JSON.stringify(body) });
  return { ui, url, origin, token, headers, ask, read, order };
}

export async function savedPage(w: World, ref = "last") {
  const { stdout: html, stderr, code } = await w.cordon("show", ref, "--html");
  if (code !== 0) throw new Error(stderr);
  writeFileSync(join(w.root, "run.html"), html);
  return { html, stderr, url: pathToFileURL(join(w.root, "run.html")).href };
}

/** Gives an archived run many children, each a copy of its first. */
export function multiply(w: World, run: string, children: number): void {
  const file = join(w.state, "runs", run, "journal.jsonl");
  const lines = readFileSync(file, "utf8").split("\n").slice(0, -1);
  const own = lines.filter((line) => JSON.parse(line).task === `${run}.1`).join("\n");
  const copy = (n: number) => own.replaceAll(`${run}.1`, `${run}.${n}`).replaceAll('"child"', `"copy ${n}"`);
  const copies = Array.from({ length: children - 1 }, (_, index) => copy(index + 2));
  const end = lines.findLastIndex((line) => JSON.parse(line).type === "turn.stopped");
  writeFileSync(file, `${lines.toSpliced(end, 0, ...copies).join("\n")}\n`);
  rmSync(join(w.state, "runs", run, "report.json"));
}
