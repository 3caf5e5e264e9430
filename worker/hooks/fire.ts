// The one way to tell hooks and extensions of an event. What runs them loads only if any of them listens.

import type { ToolRequest } from "../../core/policy/decide.js";
import type { HookEvent } from "../../core/protocol/config.js";
import type { Fact } from "../../core/protocol/events.js";
import type { Ending } from "../../core/protocol/report.js";
import { Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { hooksFor } from "./select.js";

/** An event's own part of a hook's input, under Claude Code's names. */
export interface Fields {
  source?: "startup" | "resume" | "compact";
  reason?: string;
  prompt?: string;
  trigger?: "manual" | "auto";
  custom_instructions?: string;
  compact_summary?: string;
  stop_hook_active?: boolean;
  last_assistant_message?: string;
  tool_name?: string;
  tool_input?: Record<string, unknown>;
  tool_use_id?: string;
  tool_response?: { output: string; success: boolean; [field: string]: unknown };
  duration_ms?: number;
  error?: string;
  is_interrupt?: boolean;
  permission_suggestions?: never[];
}

/** The call that an event is about. */
export interface About {
  receipt: string;
  /** The call as rules see it, were this its input. Undefined if that input does not fit the tool. */
  describe(input: unknown): Promise<ToolRequest | undefined>;
}

/** A decision, and who made it. */
export interface Word {
  by: string;
  reason: string;
}

/** What all who listened to an event come to. */
export interface Heard {
  /** Their events, and the context that they add. */
  facts: Fact[];
  block?: Word;
  ask?: Word;
  allow?: Word;
  /** The turn must end. */
  ending?: Ending;
  /** Replacements, each for the event that has one. */
  input?: Record<string, unknown>;
  output?: string;
  prompt?: string;
  summary?: string;
}

/** Journals nothing but warnings and model calls. Edits to files wait in the task's box. */
export async function fireHooks(task: Task, event: HookEvent, fields: Fields = {}, about?: About): Promise<Heard> {
  const hooks = hooksFor(task, event, subjectsOf(task, event, fields));
  if (hooks.length === 0 && task.config.extensions.length === 0) return { facts: [] };
  const { hear } = await import("./hear.js");
  return hear({ task, event, fields, about }, hooks);
}

/** Puts what was heard outside a call in the journal. Throws `Stop` if it ends the turn. */
export function commitHooks(task: Task, { facts, ending }: Heard): void {
  if (facts.length === 0) return;
  task.journal.add(...facts);
  task.box.record();
  if (ending) throw new Stop(ending);
}

function subjectsOf({ brief, config }: Task, event: HookEvent, fields: Fields): string[] {
  if (event === "SubagentStart" || event === "SubagentStop") {
    return [brief.agent, ...Object.keys(config.aliases).filter((alias) => config.aliases[alias] === brief.agent)];
  }
  const subject = fields.tool_name ?? fields.source ?? fields.trigger ?? fields.reason;
  return subject === undefined ? [] : [subject];
}
