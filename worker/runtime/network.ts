// A task's egress policy: it answers from the grant, asks the user where it may, and journals every decision.

import { hostAndPort } from "../../core/policy/hosts.js";
import { questionId } from "../../core/protocol/ids.js";
import type { EgressPolicy } from "../../sandbox/network/policy.js";
import type { Task } from "./task.js";
import type { TaskInfo } from "./task-info.js";

/** Whether a command could have effects beyond the workspace. */
export const mayReachOutside = ({ access, state: { calls } }: TaskInfo): boolean =>
  access.hasNetwork || [...calls.hostQuestions.values()].some((id) => (calls.answers.get(id) ?? "no") !== "no");

export const taskEgressPolicy = (task: Task): EgressPolicy => ({
  async decide(host, port) {
    const { verdict, reason } = task.access.host(host, port);
    if (verdict !== "ask" || task.run.approvals !== "ask") return { allowed: verdict === "allow", reason };
    const [target, { calls }] = [hostAndPort(host, port), task.state];
    if (await askUser(task, target)) return { allowed: true, reason: "The user approved it." };
    return { allowed: false, reason: `${calls.refusalOf(calls.hostQuestions.get(target) ?? "")} ${reason}` };
  },
  lists: task.access.listsAddress,
  env: task.worker.env,
  async record(decision) {
    const [host, reason] = [task.mask(decision.host), task.mask(decision.reason)];
    task.commit({ type: "network.decided", ...decision, host, reason });
    await task.journal.flush();
  },
});

/** Once for each task and host. The command waits meanwhile, so the task cannot park. */
async function askUser(task: Task, target: string): Promise<boolean> {
  const { state, journal, lease, runningCall, replied, signal } = task;
  // A call that may yet be rolled back must not reach outside.
  if (replied && !(await replied)) throw new Error("The call was rolled back.");
  let id = state.calls.hostQuestions.get(target);
  if (!id) {
    id = questionId(task.id, state.calls.questions + 1);
    const reason = `${target} is not granted to this run.`;
    task.commit({ type: "approval.requested", id, tool: "network", input: target, reason, key: `network ${target}` });
  }
  await journal.flush();

  // Other mail stays unread until the next step.
  for (let read = state.letters; !state.calls.answers.has(id); ) {
    await lease.waitForMail(read, signal);
    for (const { mail, seq } of await lease.letters(read)) {
      read = seq + 1;
      if (mail.kind !== "answer" || mail.question !== id || state.calls.answers.has(id)) continue;
      task.commit({ type: "approval.answered", id, answer: mail.answer, reason: mail.reason });
    }
  }
  const allowed = state.calls.answers.get(id) !== "no";
  // The call under way can now reach outside.
  if (allowed && runningCall && state.calls.open.get(runningCall)?.started === undefined)
    task.commit({ type: "tool.started", receipt: runningCall });
  return allowed;
}
