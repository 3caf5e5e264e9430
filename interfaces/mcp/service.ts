// The library as an MCP client may use it: one repository, with settings that the client can only narrow.

import { findRepo } from "../../core/git/repo.js";
import { findAgent } from "../../core/protocol/config.js";
import { UsageError } from "../../core/util/errors.js";
import { oneLine, plural } from "../../core/util/text.js";
import { loadProject } from "../../orchestrator/config/project.js";
import { runsHere } from "../../orchestrator/run/archive/runs.js";
import { processContext } from "../../orchestrator/run/context.js";
import { listRuns, openRun, startRun } from "../api/index.js";
import { checkRunOptions } from "../api/options.js";
import type { Narrowing, RunHandle, RunOptions } from "../api/types.js";

/** All that a client can say about a run. Nothing in it can widen what the operator allows. */
interface StartRequest {
  prompt: string;
  agent?: string;
  readOnly?: boolean;
  narrow: Narrowing;
  output?: Record<string, unknown>;
}

export type RunService = ReturnType<typeof runService>;

/** Runs are hosted in the background, so they outlive the server. */
export function runService(given: Omit<RunOptions, "prompt" | "narrow">, maxRuns: number) {
  checkRunOptions(given);
  const settings = { ...given, detach: "now" } as const;
  const context = processContext(settings);
  /** Runs that started or are starting. */
  const starts = new Set<Promise<RunHandle>>();

  async function start({ prompt, agent, readOnly, narrow, output }: StartRequest): Promise<RunHandle> {
    // Another agent may have a wider grant.
    if (settings.agent && agent && agent !== settings.agent)
      throw new UsageError(`The user gives every job to the agent ${settings.agent}. Leave agent out.`);
    if (starts.size >= maxRuns) {
      const cure = "Only they can allow more, by starting it again or raising --max-runs.";
      throw new UsageError(`The user lets this server start ${plural(maxRuns, "run")}, and it has. ${cure}`);
    }
    const chosen = { agent: settings.agent ?? agent, readOnly: settings.readOnly || readOnly };
    const starting = startRun({ ...settings, ...chosen, prompt, narrow, output });
    starts.add(starting);
    starting.catch(() => starts.delete(starting));
    return starting;
  }

  /** Rejects for a run of another repository. */
  async function open(ref: string): Promise<RunHandle> {
    const run = await openRun(ref, settings);
    if ((await runsHere(context)).some(({ archive }) => archive.id === run.id)) return run;
    throw new UsageError(`This repository has no run "${oneLine(ref, 40)}".`);
  }

  async function agents() {
    const { cwd, env } = context;
    const { config } = await loadProject({
      root: (await findRepo(cwd, env)).top,
      cwd,
      env,
      trust: false,
      hooks: false,
    });
    const only = settings.agent === undefined ? undefined : findAgent(config, settings.agent);
    return config.agents.filter((agent) => settings.agent === undefined || agent === only);
  }

  return { start, open, agents, list: () => listRuns(settings), settled: () => Promise.allSettled(starts) };
}
