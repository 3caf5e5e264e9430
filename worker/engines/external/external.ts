// The external engine: another agent's program takes the steps, and Cordon serves its model calls and its tools.

import { isExternal } from "../../../core/protocol/engines.js";
import { UsageError } from "../../../core/util/errors.js";
import { rememberTurn } from "../agent/memory.js";
import { runTurn } from "../agent/turn.js";
import type { Engine } from "../engine.js";
import { ExternalState } from "./external-state.js";
import { apiFor, checkOwnTools } from "./fit.js";

export const externalEngine: Engine = {
  createState: () => new ExternalState(),
  afterTurn: rememberTurn,

  async run(task) {
    const { engine } = task.brief;
    if (!isExternal(engine)) throw new UsageError(`${task.id} names no external engine.`);
    const { idleMs, ...described } = await task.model.describe();
    const api = apiFor(engine, described);
    checkOwnTools(task, engine);
    const inCloud = api === "messages" && described.provider !== "anthropic";
    const model = { id: described.id, api, inCloud, window: await task.model.contextWindow() };
    // Most runs have no such task, and need not load the MCP server.
    const { serveEngine } = await import("./serve.js");
    return runTurn(task, () => serveEngine(task, { engine, model, idleMs }));
  },
};
