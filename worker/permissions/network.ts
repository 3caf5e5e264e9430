// A task's side of the egress proxy: it answers from the grant, asks the user where it may, and journals every decision.
import { hostAndPort } from "../../core/policy/hosts.js";
import { questionId } from "../../core/protocol/ids.js";
import type { EgressPolicy } from "../../sandbox/network/policy.js";
import type { Task } from "../task/task.js";

/** Whether a command could have effects beyond the workspace. */
export const mayReachOutside = (task: Task): boolean => task.access.hasNetwork || approvedHosts(task).length > 0;

const approvedHosts = ({ state: { calls } }: Task): string[] =>
  [...calls.hostQuestions].flatMap(([target, id]) => ((calls.answers.get(id) ?? "no") === "no" ? [] : target));

/** A sandbox outlives an activation, so the policy looks its task up at each connection. */
export function taskEgressPolicy(current: () => Task | undefined): EgressPolicy {
  return {
    async decide(host, port) {
      const task = current();
      if (!task) return { allowed: false, reason: "The task is waiting, and its network is off meanwhile." };
      const { verdict, reason } = task.access.host(host, port);
      if (verdict !== "ask" || task.run.approvals !== "ask") return { allowed: verdict === "allow", reason };
      const allowed = await askUser(task, hostAndPort(host, port));
      return { allowed, reason: allowed ? "The user approved it." : `The user said no. ${reason}` };
    },
    lists: (address, port) => current()?.access.listsAddress(address, port) ?? false,
    async record(decision) {
      const task = current();
      if (!task?.state.turn) throw new Error("The task is waiting, and its network is off meanwhile.");
      const [host, reason] = [task.mask(decision.host), task.mask(decision.reason)];
      task.journal.add({ type: "network.decided", ...decision, host, reason });
      await task.journal.flush();
    },
  };
}

/** Once for each task and host. The command waits meanwhile, so the task cannot park. */
async function askUser(task: Task, target: string): Promise<boolean> {
  const { state, journal, lease, calling, signal } = task;
  let id = state.calls.hostQuestions.get(target);
  if (!id) {
    id = questionId(task.id, state.calls.questions + 1);
    const reason = `${target} is not granted to this run.`;
    journal.add({ type: "approval.requested", id, tool: "network", input: target, reason, key: `network ${target}` });
  }
  await journal.flush();

  // Other mail stays unread until the next step.
  for (let read = state.letters; !state.calls.answers.has(id); ) {
    await lease.waitForMail(read, signal);
    for (const { mail, seq } of await lease.letters(read)) {
      read = seq + 1;
      if (mail.kind !== "answer" || mail.question !== id || state.calls.answers.has(id)) continue;
      journal.add({ type: "approval.answered", id, answer: mail.answer });
    }
  }
  const allowed = state.calls.answers.get(id) !== "no";
  // The call under way can now reach outside.
  if (allowed && calling && state.calls.open.get(calling)?.started === undefined)
    journal.add({ type: "tool.started", receipt: calling });
  return allowed;
}
