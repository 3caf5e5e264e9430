// Hooks in Claude Code's shape, which Codex and cordon.yaml share.

import * as z from "zod";
import { type Hook, HookEvent, type HookHandler } from "../../core/protocol/config.js";
import { formatList } from "../../core/util/text.js";
import { readRule } from "./permissions/rules.js";
import type { Located } from "./read/located.js";
import { quoted } from "./read/located.js";
import { matchSpelling, nearest } from "./read/spelling.js";
import {
  AnyMap,
  asList,
  Flag,
  looseMap,
  mapOf,
  oneOf,
  PositiveNumber,
  Text,
  TextList,
  validate,
} from "./read/validate.js";
import { isTrusted, type Scope } from "./scope.js";

const text = Text.optional();

const Handler = looseMap({
  type: oneOf(["command", "http", "mcp_tool", "prompt", "agent"]).prefault("command"),
  command: text.describe("For `command`: what to run in the sandbox."),
  args: TextList.optional().describe("For `command`: arguments, to run it without a shell."),
  url: text.describe("For `http`: where to post the event. Needs trust."),
  headers: mapOf(Text).optional(),
  allowedEnvVars: TextList.optional().describe("For `http`: the variables that headers may use."),
  server: text.describe("For `mcp_tool`: the server."),
  tool: text.describe("For `mcp_tool`: the tool."),
  input: AnyMap.optional(),
  prompt: text.describe("For `prompt` and `agent`: the question, with $ARGUMENTS for the event."),
  model: text,
  if: text.describe("A permission rule that the call must match."),
  timeout: PositiveNumber.optional().describe("In seconds."),
  onFailure: oneOf(["continue", "block"]).prefault("continue").describe("What a crash or a timeout does."),
  async: Flag.optional().describe("Its outcome decides nothing."),
});
type Handler = z.output<typeof Handler>;

export const HookGroups = asList(
  z.array(
    looseMap({
      matcher: text.describe("Tool names joined by |, or a regular expression. Absent: everything."),
      hooks: asList(z.array(Handler)),
    }),
  ),
);

/** A timeout that was written in milliseconds by mistake would overflow a timer. */
const MAX_SECONDS = 24 * 60 * 60;

function readHandler(data: Located<Handler>): HookHandler {
  const { type, args, headers = {}, allowedEnvVars = [], input = {}, model } = data.value;
  const needed = (key: "command" | "url" | "server" | "tool" | "prompt") => {
    const value = data.value[key];
    if (!value?.trim()) throw data.error(`A hook of type ${type} needs a "${key}". Add it.`);
    return value;
  };
  if (type === "command") return { type, command: needed("command"), args };
  if (type === "http") return { type, url: needed("url"), headers, allowedEnvVars };
  if (type === "mcp_tool") return { type, server: needed("server"), tool: needed("tool"), input };
  return { type, prompt: needed("prompt"), model };
}

function timeoutFor(event: HookEvent, { type, timeout }: Handler): number {
  if (event === "SessionEnd") return Math.min(timeout ?? 10, 60);
  if (timeout) return Math.min(timeout, MAX_SECONDS);
  return type === "agent" ? 60 : type === "prompt" || event === "UserPromptSubmit" ? 30 : 600;
}

/** In Cordon's names for tools. Undefined if it can match nothing. */
function readMatcher(scope: Scope, data: Located<string | undefined>): string | undefined {
  const matcher = data.value?.trim() ?? "";
  if (/^[\w ,|-]*$|^\*$/.test(matcher)) {
    return matcher.replace(/\bapply_patch\b/g, "Edit|Write").replace(/(?<![\w-])Task(?![\w-])/g, "Agent");
  }
  if (/^(Bash|Read|Edit|Write)\([^?].*\)$/.test(matcher)) {
    scope.warn(data, `The matcher ${quoted(matcher)} is a rule, so it matches no tool. Move it to the hook's "if".`);
  }
  try {
    new RegExp(matcher);
    return matcher.replace(/\bapply_patch\b/g, "(?:Edit|Write)");
  } catch {
    scope.warn(data, `The matcher ${quoted(matcher)} is not a regular expression, so its hooks never run. Correct it.`);
    return undefined;
  }
}

function hooksFor(scope: Scope, event: HookEvent, groups: Located): Hook[] {
  return validate(groups, HookGroups)
    .items()
    .flatMap((group) => {
      const matcher = readMatcher(scope, group.at("matcher"));
      if (matcher === undefined) return [];
      return group
        .at("hooks")
        .items()
        .flatMap((data) => {
          const handler = readHandler(data);
          if (handler.type === "http" && !isTrusted(scope, data, `the ${event} hook at ${handler.url}`, handler))
            return [];
          const { if: condition, onFailure, async } = data.value;
          const [rule] = condition ? readRule(scope, data.with(condition, "if"), "ask") : [];
          if (condition && !rule) return [];
          const timeoutSeconds = timeoutFor(event, data.value);
          return [{ event, matcher, if: rule, handler, timeoutSeconds, onFailure, async, from: data.file }];
        });
    });
}

/** Claude Code's events that Cordon lacks, and whose hooks can hold back an agent's work. */
const OTHER_GUARDS = ["TaskCreated", "TaskCompleted", "PostToolBatch", "UserPromptExpansion"];

/** The value of a `hooks` key. Throws `FileError`. */
export function readHooks(scope: Scope, data: Located): Hook[] {
  if (!scope.hooks || data.value === undefined) return [];
  const events = validate(data, AnyMap).entries();
  const others = events.filter(([name]) => !matchSpelling(name, HookEvent.options));
  for (const [name, groups] of others) {
    const meant = nearest(name, HookEvent.options);
    if (meant) throw groups.error(`There is no hook event ${quoted(name)}. Did you mean "${meant}"?`);
  }
  if (others[0])
    scope[others.some(([name]) => matchSpelling(name, OTHER_GUARDS)) ? "warn" : "note"](
      others[0][1],
      `Cordon has no event ${formatList(others.map(([name]) => name))}, so these hooks never run.`,
    );
  return events.flatMap(([name, groups]) => {
    const event = matchSpelling(name, HookEvent.options);
    return event ? hooksFor(scope, event, groups) : [];
  });
}
