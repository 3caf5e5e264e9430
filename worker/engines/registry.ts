// Which engine runs a task. To add one, list it here.

import { isExternal } from "../../core/protocol/engines.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import { WORKFLOW } from "../../core/protocol/workflow.js";
import { agentEngine } from "./agent/loop.js";
import { batchEngine } from "./batch/batch.js";
import type { Engine } from "./engine.js";
import { externalEngine } from "./external/external.js";
import { workflowEngine } from "./workflow/workflow.js";

const ENGINES: { engine: Engine; runs(run: Run, brief: Brief): boolean }[] = [
  { engine: workflowEngine, runs: (run, brief) => brief.agent === WORKFLOW && brief.id === run.id },
  { engine: batchEngine, runs: (run, brief) => run.plan !== undefined && brief.id === run.id },
  { engine: externalEngine, runs: (_, brief) => isExternal(brief.engine) },
];

export const engineFor = (run: Run, brief: Brief): Engine =>
  ENGINES.find(({ runs }) => runs(run, brief))?.engine ?? agentEngine;
