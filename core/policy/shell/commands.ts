// The commands in a piece of shell text.
import { type Command, type CommandArgument, forEachChild, parse, type SyntaxNode } from "unbash";
import { oneLine } from "../../util/text.js";
import { type Argument, programOf, runBy, textOf, withoutGitOptions } from "./wrappers.js";

export interface Spellings {
  /** The command as it stands, with and without its quotes. */
  written: string[];
  /** The same without the program's folder, and without git's own options. */
  reduced: string[];
}

export interface Reading {
  commands: Spellings[];
  /** Pipelines and lists, for a rule that spans commands. */
  compounds: string[];
  /** Why the commands may not be all that would run. */
  unreadable?: string;
}

const MAX_NESTING = 32;

function argumentOf(word: CommandArgument): Argument {
  if (word.type === "Assignment") return { value: word.text, known: true };
  const parts = (word.parts ?? []).flatMap((part) => (part.type === "DoubleQuoted" ? [...part.parts] : [part]));
  const expanded = parts.findLastIndex(({ type }) => !["Literal", "SingleQuoted", "AnsiCQuoted"].includes(type));
  return { value: word.value, known: expanded < 0 || parts.slice(expanded + 1).some(({ text }) => text.includes("/")) };
}

export const argvOf = ({ name, args }: Command): Argument[] => (name ? [name, ...args].map(argumentOf) : []);

/** The text of a here-document or here-string that is the command's standard input. */
function inputOf({ redirects }: Command): string | undefined {
  const last = redirects.findLast(({ operator }) => operator.startsWith("<"));
  if (last?.type === "HereString") return last.target?.value;
  if (last?.type !== "HereDoc") return undefined;
  return last.delimiter?.quoted ? last.body.text : last.body.text.replace(/\\([$`\\])/g, "$1");
}

export function readCommands(text: string): Reading {
  const reading: Reading = { commands: [], compounds: [] };

  function readScript(script: string, depth: number): void {
    // A stack of our own, since a long expression is a deep tree.
    const pending: [SyntaxNode, string][] = [[parse(script), script]];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const [node, outer] = next;
      const source = (node.type === "Script" && node.source) || outer;
      const written = () => source.slice(node.pos, node.end).replace(/\s+/g, " ").trim();
      if (node.type === "Script" && node.errors?.[0]) {
        reading.unreadable ??= `it does not parse (${oneLine(node.errors[0].message)})`;
      }
      if ("script" in node && !node.script) reading.unreadable ??= "it is nested too deeply";
      if (["Script", "AndOr", "Pipeline"].includes(node.type)) reading.compounds.push(written());
      if (node.type === "Command" && (node.name || node.redirects.length > 0)) {
        readProgram(argvOf(node), [written()], inputOf(node), depth);
      }
      const children: SyntaxNode[] = [];
      forEachChild(node, (child) => children.push(child));
      for (const child of children.reverse()) pending.push([child, source]);
    }
  }

  function readProgram(argv: Argument[], written: string[], input: string | undefined, depth: number): void {
    if (depth > MAX_NESTING) {
      reading.unreadable ??= "it is nested too deeply";
      return;
    }
    if (argv[0]?.known === false) reading.unreadable ??= `its program, ${oneLine(argv[0].value)}, is not spelled out`;
    const bare = [{ value: programOf(argv), known: true }, ...argv.slice(1)];
    reading.commands.push({
      written: [textOf(argv), ...written],
      reduced: [textOf(bare), textOf(withoutGitOptions(bare))],
    });
    for (const inner of runBy(argv)) {
      if (inner !== "input" && "argv" in inner) readProgram(inner.argv, [], input, depth + 1);
      else if (inner !== "input") readScript(inner.script, depth + 1);
      else if (input !== undefined) readScript(input, depth + 1);
      else reading.unreadable ??= `${programOf(argv)} takes its commands from standard input`;
    }
  }

  readScript(text, 0);
  return reading;
}
