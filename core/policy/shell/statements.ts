// What follows from the order of a script's statements.

import { forEachChild, parse, type Statement, type SyntaxNode } from "unbash";
import { argvOf } from "./commands.js";
import { programOf } from "./wrappers.js";

/** A node and all beneath it, in the order in which they are written. */
function nodesOf(root: SyntaxNode): SyntaxNode[] {
  const nodes = [root];
  forEachChild(root, (child) => void nodes.push(...nodesOf(child)));
  return nodes;
}

const isPipeline = (node: SyntaxNode): boolean => node.type === "Pipeline" && node.commands.length > 1;
const programIn = (node: SyntaxNode): string | undefined =>
  node.type === "Command" ? programOf(argvOf(node)) : undefined;

/**
 * A command's exit status as `bash -o pipefail` would give it, SIGPIPE aside. Only the last statement counts, and where it
 * cannot be told which pipelines belong to that, they all do.
 */
export function pipefailStatus(
  command: string,
  { exit, failedStage, lastFailedStage }: Record<"exit" | "failedStage" | "lastFailedStage", number>,
): number {
  if (exit !== 0 || failedStage === 0) return exit;
  const script = parse(command);
  const last = script.commands.at(-1)?.command;
  const changesFlow = (node: SyntaxNode) =>
    node.type === "Function" || ["set", "eval", "source", ".", "exit", "trap"].includes(programIn(node) ?? "");
  if (!last || script.errors?.length || nodesOf(script).some(changesFlow)) return failedStage;

  const parts = last.type === "AndOr" ? last.commands : [last];
  const final = parts.at(-1);
  const pipelines = nodesOf(last).filter(isPipeline);
  if (pipelines.length === 0) return 0;
  return pipelines.length === 1 && pipelines[0] === final ? lastFailedStage : failedStage;
}

/**
 * The script, made to stop at the first line that fails. Unlike `set -e`, that holds for a line such as `a && b`. A line
 * that reads `$?` still gets the status of the one before it.
 */
export function stopAtFailedLine(script: string): string {
  const lists = nodesOf(parse(script)).flatMap((node): (readonly Statement[])[] => {
    if (node.type === "Script") return [node.commands];
    return node.type === "Subshell" || node.type === "BraceGroup" || node.type === "For" ? [node.body.commands] : [];
  });
  const starts = lists.flatMap((statements) =>
    statements.flatMap(({ pos, end }, index) => {
      const previous = statements[index - 1];
      const onNewLine = previous && /\n\s*$/.test(script.slice(previous.pos, pos));
      return onNewLine && !/\$\?|PIPESTATUS/.test(script.slice(pos, end)) ? [pos] : [];
    }),
  );
  return starts
    .sort((a, b) => b - a)
    .reduce((text, at) => `${text.slice(0, at)}(exit $?) || exit; ${text.slice(at)}`, script);
}

/** Programs that only write, move or show files. */
const CHECKS_NOTHING =
  /^(|:|cat|cd|chmod|cp|echo|export|ln|ls|mkdir|mv|patch|printf|rm|rmdir|sed|sleep|tee|touch|true)$/;

/** These neither check the files nor change them. */
const ONLY_RECORDS = /^git (add|commit|status|log)\b[^<>|`$]*$/;

/**
 * Whether a part of the command that may be a check is followed by more. If such a command changed files, the check may
 * have seen them as they were before.
 */
export function continuesAfterCheck(command: string): boolean {
  const steps = (node: SyntaxNode): SyntaxNode[] => {
    if (node.type === "Command" || isPipeline(node)) return [node];
    const inner: SyntaxNode[] = [];
    forEachChild(node, (child) => void inner.push(...steps(child)));
    return inner;
  };
  const mayCheck = (step: SyntaxNode) => nodesOf(step).some((node) => !CHECKS_NOTHING.test(programIn(node) ?? ""));
  const counts = ({ pos, end }: SyntaxNode) => !ONLY_RECORDS.test(command.slice(pos, end));
  return steps(parse(command)).filter(counts).slice(0, -1).some(mayCheck);
}
