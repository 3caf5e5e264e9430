// Finds what could hide a failure from a script's exit status. The outer shell reports any failed stage of a pipeline, so its pipes hide none.
import { type Command, forEachChild, parse, type Statement, type SyntaxNode } from "unbash";
import { argvOf } from "./commands.js";
import { type Argument, programOf, runBy, textOf } from "./wrappers.js";

/** No claim rests on whether these succeed. */
const INCIDENTAL = ["", ":", "cd", "echo", "export", "printf", "set", "sleep", "true", "unset"];

const isIncidental = (node: SyntaxNode): boolean =>
  node.type === "Function" ||
  (node.type === "Command" && INCIDENTAL.includes(programOf(argvOf(node))) && !substitutes(node));

const substitutes = ({ prefix, args }: Command): boolean =>
  [...prefix, ...args].some((word) => "text" in word && /\$\((?!\()|`/.test(word.text));

/** As in `a || exit 1`. */
function fails(node: SyntaxNode | undefined): boolean {
  if (node?.type === "BraceGroup") {
    const last = node.body.commands.at(-1)?.command;
    return last?.type === "Command" && /^(false|exit [1-9]\d?)$/.test(textOf(argvOf(last)));
  }
  return node?.type === "Command" && /^(false|exit( [1-9]\d?| \$\?)?)$/.test(textOf(argvOf(node)));
}

/** Whether the shell stops at the first failure, after `set` or a shell is given these options. */
function errexitAfter(argv: Argument[], before: boolean): boolean {
  const switches = [...textOf(argv).matchAll(/ ([-+])(?:[a-zA-Z]*e[a-zA-Z]*|[a-zA-Z]*o errexit)(?= |$)/g)];
  return switches.length > 0 ? switches.at(-1)?.[1] === "-" : before;
}

function first<Item>(items: readonly Item[], find: (item: Item) => string | undefined): string | undefined {
  return items.map(find).find(Boolean);
}

function inList(statements: readonly Statement[], strict: boolean): string | undefined {
  let errexit = strict;
  for (const [index, { command, background }] of statements.entries()) {
    if (background) return "`&`";
    if (command.type === "Command" && command.name?.value === "set") errexit = errexitAfter(argvOf(command), errexit);
    const inner = inNode(command, errexit);
    if (inner) return inner;
    if (index === statements.length - 1 || isIncidental(command)) continue;
    // `set -e` does not stop at the failure of `a` in `a && b`.
    const stops =
      command.type === "AndOr"
        ? command.operators.at(-1) === "||" || (errexit && command.commands.slice(0, -1).every(isIncidental))
        : errexit;
    if (!stops) return "`;` or a line break";
  }
  return undefined;
}

function hasPipe(node: SyntaxNode): boolean {
  let found = node.type === "Pipeline" && node.commands.length > 1;
  forEachChild(node, (child) => {
    found ||= hasPipe(child);
  });
  return found;
}

function inProgram(argv: Argument[]): string | undefined {
  return first(runBy(argv), (inner) => {
    if (inner === "input") return "A script on standard input";
    if ("argv" in inner) return programOf(argv) === "find" ? "`find -exec`" : inProgram(inner.argv);
    const options = argv.filter(({ value }) => value !== inner.script);
    const blind = programOf(argv) !== "eval" && !/o pipefail/.test(textOf(argv)) && hasPipe(parse(inner.script));
    return causeIn(inner.script, errexitAfter(options, false)) ?? (blind ? "A pipe in an inner shell" : undefined);
  });
}

function inNode(node: SyntaxNode, errexit: boolean): string | undefined {
  switch (node.type) {
    case "Command":
      if (/^(echo|printf)$/.test(programOf(argvOf(node))) && substitutes(node)) return "`$(…)`";
      if (/^set .*\+[a-zA-Z]*o pipefail/.test(textOf(argvOf(node)))) return "`set +o pipefail`";
      return inProgram(argvOf(node));
    case "AndOr":
      if (node.operators.some((operator, index) => operator === "||" && !fails(node.commands[index + 1])))
        return "`||`";
      return first(node.commands, (command) => (fails(command) ? undefined : inNode(command, false)));
    case "Pipeline":
      if (node.prefixes.some(({ type }) => type === "Negation")) return "`!`";
      return first(node.commands, (command) => inNode(command, errexit));
    case "Subshell":
    case "BraceGroup":
      return inList(node.body.commands, errexit);
    case "Redirected":
      return inNode(node.command, errexit);
    case "Function":
      return inNode(node.body, errexit);
    case "For":
    case "ArithmeticFor":
      return errexit ? inList(node.body.commands, errexit) : "A loop";
    case "TestCommand":
    case "ArithmeticCommand":
      return undefined;
    default:
      return "A condition or loop";
  }
}

function causeIn(script: string, errexit = false): string | undefined {
  const { commands, errors } = parse(script);
  return errors?.length ? "Text that does not parse" : inList(commands, errexit);
}

/** How a command's exit status may have hidden a failure within it, as a sentence. */
export function mayHideFailure(command: string): string | undefined {
  if (!/[;\n!`|]|[$<>]\(|(?<![&>|])&(?![&>])/.test(command.trim())) return undefined;
  const cause = causeIn(command);
  return cause && `${cause} may have hidden a failure from the exit status.`;
}
