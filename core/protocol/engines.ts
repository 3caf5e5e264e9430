// What runs a task's turns: Cordon's own loop, or another agent's program.
import * as z from "zod";

export const EngineName = z.enum(["cordon", "claude-code", "codex", "opencode"]);
export type EngineName = z.infer<typeof EngineName>;

/** `acp` is the command of any agent that speaks the Agent Client Protocol. */
export const EngineChoice = z.union(
  [EngineName, z.strictObject({ acp: z.array(z.string().min(1)).min(1) })],
  `must be one of ${EngineName.options.join(", ")}, or { acp: [COMMAND, ARGUMENTS] }`,
);
export type EngineChoice = z.infer<typeof EngineChoice>;

export type ExternalEngine = Exclude<EngineChoice, "cordon">;

export const isExternal = (engine?: EngineChoice): engine is ExternalEngine => Boolean(engine) && engine !== "cordon";

const PROGRAMS = {
  "claude-code": { program: "claude", package: "@anthropic-ai/claude-code" },
  codex: { program: "codex", package: "@openai/codex" },
  opencode: { program: "opencode", package: "opencode-ai" },
};

export const programOf = (engine: ExternalEngine): string =>
  typeof engine === "string" ? PROGRAMS[engine].program : (engine.acp[0] ?? "");

export const engineName = (engine: EngineChoice): string => (typeof engine === "string" ? engine : programOf(engine));

export function missingProgram(engine: ExternalEngine): string {
  const how = typeof engine === "string" ? ` with \`npm install --global ${PROGRAMS[engine].package}\`` : "";
  return `The engine ${engineName(engine)} needs the command ${programOf(engine)}, which the sandbox does not have. Install it${how}, on the worker's PATH or in the image.`;
}
