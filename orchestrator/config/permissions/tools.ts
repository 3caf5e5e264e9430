// Tool names as other products, and people, write them.
import { BOARD_TOOLS } from "../../../core/protocol/board.js";
import type { Located } from "../read/located.js";
import { quoted } from "../read/located.js";
import { matchSpelling, nearest } from "../read/spelling.js";
import type { Scope } from "../scope.js";

export const TOOLS = [
  ...["Bash", "Read", "Write", "Edit", "Glob", "Grep", "TodoWrite", "Skill", "WebFetch"],
  ...["AwaitCommand", "Agent", "Inspect", "Merge", "SendMessage", "AwaitAgent", "StopAgent"],
  ...["Report", "Memory", "SearchCatalog", "CallTool"],
  ...BOARD_TOOLS,
  "AwaitTeam",
];

/** The same tool under another name. */
const RENAMED: Record<string, string> = { Task: "Agent", Subagent: "Agent", Shell: "Bash" };

/** Other products' tools and Cordon's equivalents. Granting one grants the equivalent, but denying one does not deny it. */
const EQUIVALENTS: Record<string, string> = {
  MultiEdit: "Edit",
  Patch: "Edit",
  LS: "Glob",
  List: "Glob",
  NotebookRead: "Read",
  SlashCommand: "Skill",
  TaskOutput: "AwaitAgent",
  TaskStop: "StopAgent",
  ToolSearch: "SearchCatalog",
  TodoRead: "TodoWrite",
};

/** Tools of Claude Code or OpenCode that Cordon lacks. */
const ABSENT = [
  ...["WebSearch", "NotebookEdit", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "PowerShell", "LSP", "Workflow"],
  ...["BashOutput", "KillShell", "KillBash", "CodeSearch", "Question", "external_directory", "doom_loop"],
  "Cd",
];

const KNOWN = [...TOOLS, ...Object.keys(RENAMED), ...Object.keys(EQUIVALENTS), ...ABSENT];

/** The name as Cordon or its maker spells it. Undefined for one that neither has. */
export function toolName(written: string): string | undefined {
  if (/^mcp__/i.test(written)) return `mcp__${written.slice(5)}`;
  if (written.includes("*")) return written;
  const name = matchSpelling(written, KNOWN);
  return name && (RENAMED[name] ?? name);
}

export const isCordonTool = (name: string): boolean => TOOLS.includes(name) || /^mcp__|\*/.test(name);

export const equivalentTool = (name: string): string => (Object.hasOwn(EQUIVALENTS, name) && EQUIVALENTS[name]) || name;

/** A tool's name in a rule that restricts. A typo would restrict nothing, so it is an error. */
export function restrictedTool(scope: Scope, data: Located, written: string): string {
  const name = toolName(written);
  if (name) return name;
  const meant = nearest(written, TOOLS);
  if (meant) throw data.error(`There is no tool ${quoted(written)}. Did you mean "${meant}"?`);
  scope.note(data, `Cordon has no tool ${quoted(written)}, so this applies only to an extension's tool of that name.`);
  return written;
}
