// The part of a request that stays fixed between compactions, and that sibling tasks share.

import * as z from "zod";
import type { Fact, Source } from "../../core/protocol/events.js";
import type { ToolDefinition } from "../../core/protocol/messages.js";
import { memo } from "../../core/util/memo.js";
import { estimateTokens } from "../../core/util/text.js";
import type { Task } from "../task/task.js";
import type { Tool } from "../tools/tool.js";
import { toolsOf } from "../tools/toolbox.js";
import { catalogOf } from "./catalog.js";
import { instructionsOf } from "./instructions.js";
import type { Section } from "./section.js";

export interface Prefix {
  system: string;
  tools: ToolDefinition[];
}

export async function buildPrefix(task: Task): Promise<Fact<"context.built">> {
  const held = await toolsOf(task);
  const tools = held.filter(({ deferred }) => !deferred).map(definitionOf);
  const [instructions, catalog] = [await instructionsOf(task), catalogOf(task, held)];
  const listed = (layer: Source["layer"], sections: Section[]) =>
    sections.map(({ text, ...section }): Source => ({ layer, ...section, tokens: estimateTokens(text) }));
  const manifest = [
    ...listed("instructions", instructions),
    ...listed("catalog", [...catalog, { source: "tools", text: JSON.stringify(tools) }]),
  ];
  const prefix: Prefix = { system: [...instructions, ...catalog].map(({ text }) => text).join("\n\n"), tools };
  return { type: "context.built", prefix: task.journal.keep(Buffer.from(JSON.stringify(prefix))), manifest };
}

const parsed = memo((blob: Buffer): Prefix => JSON.parse(blob.toString()));

/** From the journal, so that it stays the same on a worker of another version. */
export async function prefixOf({ id, state, files }: Task): Promise<Prefix & { bytes: number }> {
  if (!state.history.prefix) throw new Error(`${id} has no context yet.`);
  const blob = await files.blob(state.history.prefix);
  return { ...parsed(blob), bytes: blob.length };
}

export const definitionOf = memo(
  ({ name, description, input, schema = schemaOf(input) }: Tool): ToolDefinition => ({ name, description, schema }),
);

/** Without the bounds that cost tokens and say nothing. */
export function schemaOf(input: z.ZodType): Record<string, unknown> {
  const { $schema, ...schema } = z.toJSONSchema(input, {
    io: "input",
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minLength === 1) delete jsonSchema.minLength;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema;
}
