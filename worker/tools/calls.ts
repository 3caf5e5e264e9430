// The order in which a reply's calls go down the road.
import { isHooked } from "../hooks/select.js";
import type { OpenCall } from "../task/calls.js";
import { Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { finishCall, startCall } from "./road.js";
import { toolsOf } from "./toolbox.js";

export async function answerCalls(task: Task): Promise<void> {
  const { open } = task.state.calls;
  if (open.size === 0) return;
  const tools = await toolsOf(task);
  const toolNamed = (wanted: string) => tools.find(({ name }) => name === wanted);
  // The reply is stored before it has any effect. Most calls have none until they run, and flush then.
  const actsEarly = ({ started, tool }: OpenCall) => !started && (toolNamed(tool)?.start || isHooked(task, tool));
  if ([...open.values()].some(actsEarly)) await task.journal.flush();
  else task.journal.flushLater();

  // Calls are authorised in order. Neighbours that only read and have no hooks then run together. Any other runs alone.
  const reading: Promise<() => void>[] = [];
  const recordReads = async () => {
    const reads = reading.splice(0);
    await Promise.allSettled(reads);
    for (const read of reads) (await read)();
  };
  try {
    for (const call of [...open.values()]) {
      const tool = toolNamed(call.tool);
      if (call.started && tool?.start) continue;
      const together = tool?.readOnly && !isHooked(task, tool.name);
      if (!together) await recordReads();
      const trip = await startCall(task, call, tool, tools);
      if (!trip || tool?.start) continue;
      if (together) reading.push(handled(finishCall(trip)));
      else (await finishCall(trip))();
    }
  } finally {
    await recordReads();
  }

  // Those that wait come next, and a report last. A child that was cut short stops the task once the others are in.
  let stop: Stop | undefined;
  const isReport = (call: OpenCall) => Number(call.tool === "Report");
  for (const call of [...open.values()].sort((a, b) => isReport(a) - isReport(b))) {
    if (stop && isReport(call)) break;
    try {
      const trip = await startCall(task, call, toolNamed(call.tool), tools);
      if (trip) (await finishCall(trip))();
    } catch (error) {
      if (!(error instanceof Stop)) throw error;
      stop = error;
    }
  }
  if (stop) throw stop;
}

/** It is awaited later, and must not count as an unhandled rejection meanwhile. */
function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
