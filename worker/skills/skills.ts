// Skills: their names up front, a body on demand, and each distinct text only once.
import { posix } from "node:path";
import * as z from "zod";
import { blobId } from "../../core/protocol/checkpoint.js";
import type { Skill } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { fit, type Section } from "../context/section.js";
import { mayReachOutside } from "../permissions/network.js";
import { note, type Task } from "../task/task.js";
import { defineTool, ToolError } from "../tools/tool.js";
import { fillerOf, render } from "./render.js";

const MOST_TOKENS = 25_000;

export const skillsOf = ({ config, access }: Task): Skill[] => config.skills.filter(({ file }) => !access.hidden(file));

function framed({ name, file }: Skill, body: string): Omit<Section, "source"> {
  const { text, cut } = fit(body, MOST_TOKENS, file);
  return { text: `<skill name="${name}" folder="${posix.dirname(file)}">\n${text}\n</skill>`, cut };
}

export function preloadedSkills(task: Task): Section[] {
  return task.agent.skills.flatMap((name) => {
    const skill = skillsOf(task).find((one) => one.name === name && one.modelInvocable);
    if (skill) return { source: skill.file, ...framed(skill, fillerOf(task, skill, "").fill(skill.body).trim()) };
    task.warn(`${task.agent.file} preloads the skill ${name}, which does not exist or is not for agents.`);
    return [];
  });
}

/** Nothing if that very text is in the context already. Throws a `ToolError` if one of its commands fails. */
export async function loadSkill(task: Task, skill: Skill, args: string): Promise<Fact | undefined> {
  const { text } = framed(skill, await render(task, skill, args));
  const key = `skill ${skill.name} ${blobId(Buffer.from(text)).slice(0, 12)}`;
  const known = task.state.history.keys.has(key) || preloadedSkills(task).some((section) => section.text === text);
  return known ? undefined : note(skill.file, text, key);
}

export const skillTool = defineTool({
  name: "Skill",
  description:
    "Loads a skill's instructions, which you then follow. Read the files that it names from its folder as you need them.",
  input: z.object({ skill: z.string(), args: z.string().optional() }),
  writes: true,
  reachesOutside: mayReachOutside,
  access: ({ skill }) => ({ name: skill.replace(/^\//, "") }),
  async run({ skill: name, args = "" }, { task, facts }) {
    const skills = skillsOf(task).filter(({ modelInvocable }) => modelInvocable);
    const skill = skills.find((one) => one.name === name.replace(/^\//, ""));
    if (!skill) {
      throw new ToolError(
        `You have no skill named ${oneLine(name, 80)}. Choose from ${formatList(
          skills.map((one) => one.name),
          30,
        )}.`,
      );
    }
    const loaded = await loadSkill(task, skill, args.trim());
    if (!loaded) return `${skill.name} is in your context already.`;
    facts.push(loaded);
    return `${skill.name} is loaded below.`;
  },
});
