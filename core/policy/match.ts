// Whether a rule matches a call. A call is judged in parts: each command of a script, each path of a file tool.
import { wildcard } from "./glob.js";
import type { Effect } from "./limits.js";
import { concerns, domainMatches, namesAgent, pathMatcher, type Rule, takesPath } from "./rules.js";
import type { Spellings } from "./shell/commands.js";

export interface Call {
  tool: string;
  input: Record<string, unknown>;
  command?: string;
  /** Relative to the repository, or absolute if outside it. */
  reads?: string[];
  writes?: string[];
  url?: string;
  /** The agent or skill. */
  name?: string;
}

export interface Part {
  command?: Spellings;
  read?: string;
  write?: string;
}

export interface Parts {
  parts: Part[];
  compounds: string[];
  unreadable?: string;
}

/** The fields that a specifier is about when it names none. */
const MAIN_FIELDS = ["command", "file_path", "notebook_path", "path", "url"];

export const isCommandRule = (rule: Rule, call: Call): boolean =>
  call.command !== undefined && rule.specifier !== undefined && concerns(rule, call.tool);

export async function partsOf(call: Call, rules: Rule[]): Promise<Parts> {
  const { commands, ...rest } = rules.some((rule) => isCommandRule(rule, call))
    ? (await import("./shell/commands.js")).readCommands(call.command ?? "")
    : { commands: [], compounds: [] };
  const parts: Part[] = [
    ...commands.map((command) => ({ command })),
    ...(call.reads ?? []).map((read) => ({ read })),
    ...(call.writes ?? []).map((write) => ({ write })),
  ];
  return { ...rest, parts: parts.length > 0 ? parts : [{}] };
}

/** A final ` *` or `:*` ends a word, and also matches the bare command. */
function fitsCommand(specifier: string, text: string): boolean {
  const pattern = specifier.replace(/\s+/g, " ").replace(/ ?:\*$/, " *");
  return wildcard(pattern, text) || (pattern.endsWith(" *") && wildcard(pattern.slice(0, -2), text));
}

function fitsField(specifier: string, { tool, input }: Call): boolean {
  const [, field = "", pattern = ""] = /^([\w-]+):\s*(.*)$/s.exec(specifier) ?? [];
  if (MAIN_FIELDS.includes(field) && !tool.startsWith("mcp__")) return false;
  const value = input[field];
  return ["string", "number", "boolean"].includes(typeof value) && wildcard(pattern, String(value));
}

function pathsFor(rule: Rule, effect: Effect, call: Call, { read, write }: Part): (string | undefined)[] {
  // What may not be read may not be changed either.
  if (rule.tool === "Read") return effect === "deny" ? [read, write] : [read];
  if (rule.tool === "Edit") return [write];
  return concerns(rule, call.tool) ? [read, write] : [];
}

/** The test of one rule for the parts of a call. A rule that restricts sees further than one that allows. */
export function matcher(rule: Rule, effect: Effect, call: Call, { compounds }: Parts): (part: Part) => boolean {
  const { specifier } = rule;
  const concerned = concerns(rule, call.tool);
  const restricts = effect !== "allow";
  if (specifier === undefined) return () => concerned;
  if (concerned && restricts && fitsField(specifier, call)) return () => true;
  if (takesPath(rule.tool)) {
    const matches = pathMatcher(specifier);
    return (part) => pathsFor(rule, effect, call, part).some((path) => path !== undefined && matches(path));
  }
  if (!concerned) return () => false;

  const fits = (text: string) => fitsCommand(specifier, text);
  if (call.command !== undefined) {
    if (restricts && /[|;&]/.test(specifier) && compounds.some(fits)) return () => true;
    return ({ command }) => !!command && (command.written.some(fits) || (restricts && command.reduced.some(fits)));
  }
  const { url, name } = call;
  if (url !== undefined) return () => URL.canParse(url) && domainMatches(specifier, new URL(url).hostname);
  if (name === undefined) return () => false;
  if (call.tool === "Agent") return () => namesAgent(specifier, name);
  return () => fits(name) || fits(`${name} ${call.input.args ?? ""}`);
}
