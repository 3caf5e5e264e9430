// Skills: their names up front, a body on demand, and each distinct text only once.

import { posix } from "node:path";
import * as z from "zod";
import { decide } from "../../core/policy/decide.js";
import { blobId } from "../../core/protocol/checkpoint.js";
import type { Skill } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import { clipMiddle, formatList, oneLine, plain } from "../../core/util/text.js";
import { fit, note, type Section } from "../runtime/messages.js";
import { mayReachOutside } from "../runtime/network.js";
import type { Task } from "../runtime/task.js";
import type { TaskInfo } from "../runtime/task-info.js";
import { placeOf } from "../runtime/workspaces.js";
import { absolute, defineTool, ToolError } from "./tool.js";

const MOST_TOKENS = 25_000;

export const skillsOf = ({ config, access }: TaskInfo): Skill[] =>
  config.skills.filter(({ file }) => !access.hidden(file));

/** Absolute, so that it holds in whatever folder the agent's shell is. */
const folderOf = (root: string, { file }: Skill): string => absolute(root, posix.dirname(file));

function frameSkill(root: string, skill: Skill, body: string): Omit<Section, "source"> {
  const { text, cut } = fit(body, MOST_TOKENS, absolute(root, skill.file));
  return { text: `<skill name="${skill.name}" folder="${folderOf(root, skill)}">\n${text}\n</skill>`, cut };
}

export function preloadedSkills(task: TaskInfo, root: string): Section[] {
  return task.agent.skills.flatMap((name) => {
    const skill = skillsOf(task).find((one) => one.name === name && one.modelInvocable);
    if (skill) {
      const body = fillerOf(task, root, skill, "").fill(skill.body).trim();
      return { source: skill.file, ...frameSkill(root, skill, body) };
    }
    task.warn(`${task.agent.file} preloads the skill ${name}, which does not exist or is not for agents.`);
    return [];
  });
}

/** Nothing if that very text is in the context already. Throws a `ToolError` if one of its commands fails. */
export async function loadSkill(task: Task, skill: Skill, args: string): Promise<Fact | undefined> {
  const { root } = await placeOf(task.worker, task.run);
  const { text } = frameSkill(root, skill, await render(task, root, skill, args));
  const key = `skill ${skill.name} ${blobId(Buffer.from(text)).slice(0, 12)}`;
  const known =
    task.state.history.keys.has(key) || preloadedSkills(task, root).some((section) => section.text === text);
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
  async run({ skill: name, args = "" }, { task, pending }) {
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
    pending.push(loaded);
    return `${skill.name} is loaded below.`;
  },
});

// A skill's text for one use: arguments filled in, and shell commands replaced by their output.

const COMMAND = /(?<=^|\s)!`([^`\n]+)`|^```!\n([\s\S]*?)\n```$/gm;
const PLACEHOLDER = /\\?\$(?:ARGUMENTS\[\d+\]|\{\w+\}|\w+)/g;
const COMMAND_LIMITS = { ms: 120_000, characters: 20_000 };

/** Words as a shell would split them, with nothing expanded. */
export const wordsOf = (text: string): string[] =>
  Array.from(text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [], (word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));

function argumentValues(skill: Skill, args: string): Map<string, string> {
  const values = new Map([["ARGUMENTS", args]]);
  for (const [index, word] of wordsOf(args).entries()) {
    values.set(`ARGUMENTS[${index}]`, word).set(`${index + skill.firstArgument}`, word);
    const [, key, value = ""] = /^([A-Z][A-Z0-9_]*)=(.*)$/s.exec(word) ?? [];
    const name = skill.arguments[index];
    if (key) values.set(key, value);
    else if (name) values.set(name, word);
  }
  return values;
}

/** Fills in placeholders, and notes whether any of them took an argument. */
function fillerOf(task: TaskInfo, root: string, skill: Skill, args: string) {
  const given = argumentValues(skill, args);
  const own = new Map([
    ["CLAUDE_SKILL_DIR", folderOf(root, skill)],
    ["CLAUDE_PROJECT_DIR", root],
    ["CLAUDE_SESSION_ID", task.run.id],
  ]);
  const filler = {
    usedArguments: false,
    fill: (text: string, as = (value: string, _isArgument: boolean) => value) =>
      text.replace(PLACEHOLDER, (whole) => {
        const name = whole.replace(/^\\?\$\{?|\}$/g, "");
        const value = given.get(name) ?? own.get(name);
        if (value === undefined) return whole;
        if (whole.startsWith("\\")) return whole.slice(1);
        filler.usedArguments ||= given.has(name);
        return as(value, given.has(name));
      }),
  };
  return filler;
}

async function render(task: Task, root: string, skill: Skill, args: string): Promise<string> {
  const filler = fillerOf(task, root, skill, args);
  let [text, done] = ["", 0];
  // Commands are found before arguments are filled in, and get those as variables, so no argument becomes a command.
  for (const { 0: whole, 1: inline, 2: block, index } of skill.body.matchAll(COMMAND)) {
    const env: Record<string, string> = {};
    const command = filler.fill(inline ?? block ?? "", (value, isArgument) => {
      const name = `SKILL_VALUE_${Object.keys(env).length}`;
      env[name] = value;
      // This form keeps a path with spaces one word, inside double quotes or not.
      return isArgument ? `\${${name}}` : `\${${name}+"$${name}"}`;
    });
    text += filler.fill(skill.body.slice(done, index)) + (await commandOutput(task, skill, command, env));
    done = index + whole.length;
  }
  text += filler.fill(skill.body.slice(done));
  return args && !filler.usedArguments ? `${text.trim()}\n\nARGUMENTS: ${args}` : text.trim();
}

async function commandOutput(
  task: Task,
  { file }: Skill,
  command: string,
  env: Record<string, string>,
): Promise<string> {
  const named = `${file} runs \`${oneLine(command, 100)}\``;
  // Rules see the command as it will run.
  const spelled = command.replace(/\$\{(SKILL_VALUE_\d+)(?:\+"\$\1")?\}/g, (whole, name: string) => env[name] ?? whole);
  const { effect, rule } = decide(task.grant, { tool: "Bash", input: { command: spelled }, command: spelled });
  if (effect !== "allow") throw new ToolError(`${named}, which ${rule} does not allow.`, "denied");
  const sandbox = await task.sandbox.openForCommands();
  const ran = await sandbox.run(command, { timeoutMs: COMMAND_LIMITS.ms, signal: task.signal, env });
  const output = clipMiddle(task.mask(plain(ran.output)).trim(), COMMAND_LIMITS.characters);
  if (ran.exit !== 0) throw new ToolError(`${named}, which exited with ${ran.exit}: ${oneLine(output, 500)}`);
  return output;
}
