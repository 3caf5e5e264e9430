// The library as an MCP client may use it: one repository, under terms that the client can only narrow.

import { findRepo } from "../../core/git/repo.js";
import { findAgent } from "../../core/protocol/config.js";
import { UsageError } from "../../core/util/errors.js";
import { oneLine, plural } from "../../core/util/text.js";
import { loadProject } from "../../orchestrator/config/project.js";
import { runsHere } from "../../orchestrator/run/archive/runs.js";
import { siteOf } from "../../orchestrator/run/site.js";
import type { Desk, Order } from "../mcp/desk.js";
import { listRuns, openRun, startRun } from "./index.js";
import { checkTerms } from "./options.js";
import type { RunHandle, RunOptions } from "./types.js";

export function openDesk(given: Omit<RunOptions, "prompt" | "narrow">, maxRuns: number) {
  checkTerms(given);
  const terms = { ...given, detach: "now" } as const;
  const site = siteOf(terms);
  /** Runs that started or are starting. */
  const starts = new Set<Promise<RunHandle>>();

  function start({ prompt, agent, readOnly, narrow, output }: Order): Promise<RunHandle> {
    // Another agent may have a wider grant.
    if (terms.agent && agent && agent !== terms.agent)
      throw new UsageError(`The user gives every job to the agent ${terms.agent}. Leave agent out.`);
    if (starts.size >= maxRuns) {
      const cure = "Only they can allow more, by starting it again or raising --max-runs.";
      throw new UsageError(`The user lets this server start ${plural(maxRuns, "run")}, and it has. ${cure}`);
    }
    const chosen = { agent: terms.agent ?? agent, readOnly: terms.readOnly || readOnly };
    const starting = startRun({ ...terms, ...chosen, prompt, narrow, output });
    starts.add(starting);
    starting.catch(() => starts.delete(starting));
    return starting;
  }

  async function open(ref: string): Promise<RunHandle> {
    const run = await openRun(ref, terms);
    if ((await runsHere(site)).some(({ archive }) => archive.id === run.id)) return run;
    throw new UsageError(`This repository has no run "${oneLine(ref, 40)}".`);
  }

  async function agents() {
    const { cwd, env } = site;
    const { config } = await loadProject({
      root: (await findRepo(cwd, env)).top,
      cwd,
      env,
      trust: false,
      hooks: false,
    });
    const only = terms.agent === undefined ? undefined : findAgent(config, terms.agent);
    return config.agents.filter((agent) => terms.agent === undefined || agent === only);
  }

  const desk: Desk = { start: async (order) => start(order), open, agents, list: () => listRuns(terms) };
  return { ...desk, settled: () => Promise.allSettled(starts) };
}
