/// <reference types="cordon/workflow" />
export const meta = {
  name: "audit",
  description: "Looks for bugs in each file of args, and fixes those that a second agent confirms.",
  phases: [{ title: "Find" }, { title: "Fix" }],
};

const schema = {
  type: "object",
  properties: { bugs: { type: "array", items: { type: "string" } } },
  required: ["bugs"],
};

const fixes = await pipeline(
  args,
  (file) =>
    agent(`List the bugs in ${file} that you can show with an input.`, {
      label: `Find ${file}`,
      phase: "Find",
      agentType: "reviewer",
      schema,
    }),
  ({ bugs }, file) => {
    log(`${file}: ${bugs.length} found`);
    if (bugs.length === 0) return null;
    return agent(`Confirm and fix these bugs in ${file}:\n${bugs.join("\n")}`, {
      label: `Fix ${file}`,
      phase: "Fix",
      sandbox: { write: [file] },
    });
  },
);

export default fixes.filter(Boolean).join("\n") || "No bug was found.";
