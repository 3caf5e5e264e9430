import { readdirSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import * as cordon from "../../interfaces/api/index.js";
import type { WorldOptions } from "../support/stage.js";
import { report, world } from "../support/world.js";

export const done = report("Done.", { file: "log.txt" });

/** A world, with the library pointed at it. */
export async function library(options?: WorldOptions) {
  const w = await world(options);
  const notices: string[] = [];
  const place = { cwd: w.repo, env: w.env, onNotice: (text) => void notices.push(text) };
  const closing = (handle) => {
    onTestFinished(() => handle.close());
    return handle;
  };
  const begin = async (script, more = {}) =>
    closing(await cordon.startRun({ ...place, prompt: `@@${script}`, ...more }));
  return {
    ...w,
    notices,
    place,
    begin,
    finish: async (script, more?) => (await begin(script, more)).wait(),
    open: async (ref = "last", more = {}) => closing(await cordon.openRun(ref, { ...place, ...more })),
    resume: async (ref = "last", more = {}) => closing(await cordon.resumeRun(ref, { ...place, ...more })).wait(),
    serve: async (redis) =>
      closing(await cordon.startWorker({ env: { ...w.env, CORDON_HOME: join(w.root, "worker") }, redis })),
    runFolders: () => readdirSync(join(w.state, "runs")),
    subjects: (ref) => w.git("log", "--reverse", "--format=%s", `main..${ref}`).trim().split("\n"),
  };
}

/** The run's view, once `holds` is true of it. */
export async function until(run, holds) {
  for await (const { view } of run.watch()) if (holds(view)) return view;
  throw new Error(`The run ended first: ${(await run.report()).reason}`);
}

/** A script's entry that answers with `reply` once it is opened. */
export function gate(reply) {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { entry: () => opened.then(() => reply), open };
}
