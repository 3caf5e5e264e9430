/// <reference types="cordon/workflow" />
export const meta = {
  name: "plan",
  description: "Writes a plan, changes nothing until you approve it, and then carries it out.",
  phases: [{ title: "Plan" }, { title: "Implement" }],
};

if (!job.prompt) await stop({ reason: "Give the job as a prompt." });

const PLAN = `Do not do this job yet. Read the code, and write a plan for it as your summary, in prose that the user can
approve: what will change and where, in what order, how it will be checked, and what you had to assume.`;

phase("Plan");
let plan = "";
let revision = "";
for (;;) {
  const options = { label: "Plan", agentType: "explorer", model: job.model, sandbox: { write: [] } };
  const written = await attempt(`${job.prompt}\n\n${PLAN}${revision}`, options);
  if (written.status !== "completed") await stop({ reason: `No plan was written. ${written.reason}` });

  const { approved, text, reply } = await ask("Carry out this plan?", written.summary);
  plan = text;
  if (approved) break;
  if (!reply) await stop({ status: "blocked", reason: "You did not approve the plan.", summary: plan });
  revision += `\n\n<earlier-plan>\n${plan}\n</earlier-plan>\nThe user answered: ${reply}\nWrite the whole plan again.`;
}

const prompt = `${job.prompt}\n\nThe user has approved this plan. Follow it, and say where you had to depart from it.\n<plan>\n${plan}\n</plan>`;

function implement() {
  phase("Implement");
  return agent(prompt, { label: "Implement", agentType: job.agent, model: job.model, verify: job.verify });
}

export default await (args?.attempts ? workflow("attempts", { attempts: args.attempts, prompt }) : implement());
