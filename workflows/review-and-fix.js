/// <reference types="cordon/workflow" />
export const meta = {
  name: "review-and-fix",
  description: "Implements a job, then reviews and fixes it until no finding is left. args: { rounds: 3 }",
  phases: [{ title: "Implement" }, { title: "Review" }, { title: "Fix" }],
};

const { rounds = 3 } = args ?? {};
if (!job.prompt) await stop({ reason: "Give the job as a prompt." });

const worker = { agentType: job.agent, model: job.model, verify: job.verify };
const schema = {
  type: "object",
  properties: {
    findings: { type: "array", items: { type: "string" }, description: "Each defect, with its file and line." },
  },
  required: ["findings"],
};

phase("Implement");
const summaries = [await agent(job.prompt, { label: "Implement", ...worker })];

for (let round = 1; summaries.at(-1) !== null; round++) {
  phase("Review");
  const review = await agent(
    `Review this change against its job. Your files hold it. Report only defects that must be fixed before it is merged.
<job>\n${job.prompt}\n</job>\n<diff>\n${await diff()}\n</diff>`,
    { label: `Review ${round}`, agentType: "reviewer", sandbox: { write: [] }, schema },
  );
  if (!review?.findings.length) break;

  const findings = review.findings.map((finding) => `- ${finding}`).join("\n");
  if (round > rounds) await stop({ reason: "The last review still has findings.", summary: findings });
  phase("Fix");
  const prompt = `${job.prompt}\n\nYour files hold a change for this job. A reviewer found these defects in it. Fix each, or say why it is none:\n${findings}`;
  summaries.push(await agent(prompt, { label: `Fix ${round}`, ...worker }));
}

export default summaries.join("\n\n");
