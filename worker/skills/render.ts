// A skill's text for one use: arguments filled in, and shell commands replaced by their output.
import { posix } from "node:path";
import { decide } from "../../core/policy/decide.js";
import type { Skill } from "../../core/protocol/config.js";
import { clipMiddle, oneLine, plain } from "../../core/util/text.js";
import type { Task } from "../task/task.js";
import { ToolError } from "../tools/tool.js";

const COMMAND = /(?<=^|\s)!`([^`\n]+)`|^```!\n([\s\S]*?)\n```$/gm;
const PLACEHOLDER = /\\?\$(?:ARGUMENTS\[\d+\]|\{\w+\}|\w+)/g;
const COMMAND_LIMITS = { ms: 120_000, characters: 20_000 };

/** Words as a shell would split them, with nothing expanded. */
export const wordsOf = (text: string): string[] =>
  Array.from(text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [], (word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));

function valuesOf(skill: Skill, args: string): Map<string, string> {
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
export function fillerOf(task: Task, skill: Skill, args: string) {
  const given = valuesOf(skill, args);
  const own = new Map([
    ["CLAUDE_SKILL_DIR", posix.dirname(skill.file)],
    ["CLAUDE_PROJECT_DIR", "."],
    ["CLAUDE_SESSION_ID", task.run.id],
  ]);
  const filler = {
    usedArguments: false,
    fill: (text: string, as = (value: string) => value) =>
      text.replace(PLACEHOLDER, (whole) => {
        const name = whole.replace(/^\\?\$\{?|\}$/g, "");
        const value = given.get(name) ?? own.get(name);
        if (value === undefined) return whole;
        if (whole.startsWith("\\")) return whole.slice(1);
        filler.usedArguments ||= given.has(name);
        return as(value);
      }),
  };
  return filler;
}

export async function render(task: Task, skill: Skill, args: string): Promise<string> {
  const filler = fillerOf(task, skill, args);
  let [text, done] = ["", 0];
  // Commands are found before arguments are filled in, and get those as variables, so no argument becomes a command.
  for (const { 0: whole, 1: inline, 2: block, index } of skill.body.matchAll(COMMAND)) {
    const env: Record<string, string> = {};
    const command = filler.fill(inline ?? block ?? "", (value) => {
      const name = `SKILL_VALUE_${Object.keys(env).length}`;
      env[name] = value;
      return `\${${name}}`;
    });
    text += filler.fill(skill.body.slice(done, index)) + (await outputOf(task, skill, command, env));
    done = index + whole.length;
  }
  text += filler.fill(skill.body.slice(done));
  return args && !filler.usedArguments ? `${text.trim()}\n\nARGUMENTS: ${args}` : text.trim();
}

async function outputOf(task: Task, { file }: Skill, command: string, env: Record<string, string>): Promise<string> {
  const named = `${file} runs \`${oneLine(command, 100)}\``;
  // Rules see the command as it will run.
  const spelled = command.replace(/\$\{(SKILL_VALUE_\d+)\}/g, (whole, name: string) => env[name] ?? whole);
  const { effect, rule } = await decide(task.grant, { tool: "Bash", input: { command: spelled }, command: spelled });
  if (effect !== "allow") throw new ToolError(`${named}, which ${rule} does not allow.`, "denied");
  const sandbox = await task.box.sandbox();
  const ran = await sandbox.run(command, { timeoutMs: COMMAND_LIMITS.ms, signal: task.signal, env });
  const output = clipMiddle(task.mask(plain(ran.output)).trim(), COMMAND_LIMITS.characters);
  if (ran.exit !== 0) throw new ToolError(`${named}, which exited with ${ran.exit}: ${oneLine(output, 500)}`);
  return output;
}
