// What each event adds to its span. Only `contentOf` gives anything that a person, a model or a command wrote.
import type { Attributes } from "@opentelemetry/api";
import type { Event } from "../../core/protocol/events.js";
import { textOf } from "../../core/protocol/messages.js";
import { type Model, resolveModel } from "../../core/protocol/models.js";
import type { Proof } from "../../core/protocol/report.js";
import type { Brief, Run } from "../../core/protocol/run.js";
import { MERGE_QUEUE } from "../../core/protocol/run.js";
import { clipMiddle } from "../../core/util/text.js";

const CONTENT_CHARACTERS = 4000;

/** OpenTelemetry's names, where they differ from ours. */
const PROVIDER_NAMES: Partial<Record<Model["provider"], string>> = {
  bedrock: "aws.bedrock",
  vertex: "gcp.vertex_ai",
  foundry: "azure.ai.inference",
  "openai-responses": "openai",
};
const providerName = (model?: Model) => model && (PROVIDER_NAMES[model.provider] ?? model.provider);

export function attributesOf(event: Event, brief: Brief | undefined, { id, root, plan, config }: Run): Attributes {
  const models = (...names: string[]) => names.map((name) => resolveModel(name, config.models));
  const own = brief ? models(brief.model) : [];
  switch (event.type) {
    case "turn.started": {
      const turn = { "cordon.turn": event.turn, "cordon.turn.cause": event.cause };
      if (plan && event.task === id) {
        const name = root.agent === MERGE_QUEUE ? "batch" : "script";
        return { "gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name, ...turn };
      }
      return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": brief?.agent,
        "gen_ai.provider.name": providerName(own[0]),
        "gen_ai.request.model": own[0]?.id,
        ...turn,
      };
    }
    case "turn.stopped":
      return {
        "cordon.status": event.status,
        "cordon.files": event.files.length,
        ...(event.proof && proofAttributes(event.proof)),
        "error.type": event.status === "completed" ? undefined : event.status,
      };
    case "model.requested": {
      // A hook may call another model than its task's.
      const known = [...own, ...models(...Object.keys(config.models), event.model)];
      return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": providerName(known.find((model) => model.id === event.model)),
        "gen_ai.request.model": event.model,
        "gen_ai.request.max_tokens": event.maxTokens,
        "cordon.purpose": event.purpose,
      };
    }
    case "model.responded":
      return {
        "gen_ai.response.finish_reasons": [event.stop],
        "gen_ai.usage.input_tokens": event.tokens.inputTokens,
        "gen_ai.usage.output_tokens": event.tokens.outputTokens,
        "gen_ai.usage.cache_read.input_tokens": event.tokens.cacheReadTokens,
        "gen_ai.usage.cache_creation.input_tokens": event.tokens.cacheWriteTokens,
        "cordon.usd": event.usd,
      };
    case "model.failed":
      return { "cordon.usd": event.usd, "error.type": event.retryAt ? "transient" : "_OTHER" };
    case "model.tool_requested":
      return {
        "gen_ai.operation.name": "execute_tool",
        // A weak model may put a whole command where the name belongs.
        "gen_ai.tool.name": /^[\w-]{1,128}$/.test(event.tool) ? event.tool : "unknown",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": event.callId,
        "cordon.receipt": event.receipt,
      };
    case "tool.completed":
      return { "cordon.exit": event.exit, "error.type": event.outcome === "ok" ? undefined : event.outcome };
    default:
      return {};
  }
}

/** The attributes of an event that becomes a span event on its turn's span. */
export function spanEventOf(event: Event): Attributes | undefined {
  switch (event.type) {
    case "task.activated":
      return { "cordon.worker": event.worker, "cordon.crashes": event.crashes };
    case "task.parked":
      return { "cordon.waits_for": event.waitsFor };
    case "compaction.completed":
      return { "cordon.kind": event.kind, "cordon.tokens": event.tokens };
    case "verification.started":
      return {};
    case "proof.completed":
      return proofAttributes(event.proof);
    case "verification.completed":
      return { "cordon.status": event.status, "cordon.final": event.final, "cordon.exit": event.verify?.exit };
    default:
      return undefined;
  }
}

/** Counts only, since paths and the names of tests are content. */
const proofAttributes = ({ tests, checksChanged, unnoticed, doubts, review }: Proof): Attributes => ({
  "cordon.proof.tests": tests?.after,
  "cordon.proof.fixed": tests?.fixed.length,
  "cordon.proof.checks_changed": checksChanged.length,
  "cordon.proof.unnoticed": unnoticed?.length,
  "cordon.proof.doubts": doubts.length,
  "cordon.proof.accepted": review?.accept,
});

const bounded = (text: string) => clipMiddle(text, CONTENT_CHARACTERS);
const message = (role: string, text: string, more?: object) =>
  JSON.stringify([{ role, parts: [{ type: "text", content: bounded(text) }], ...more }]);

export function contentOf(event: Event, brief: Brief | undefined): Attributes {
  switch (event.type) {
    case "turn.started":
      return brief && event.cause === "prompt" ? { "gen_ai.input.messages": message("user", brief.prompt) } : {};
    case "turn.stopped":
      return { "gen_ai.output.messages": message("assistant", event.summary, { finish_reason: event.status }) };
    case "model.tool_requested":
      return { "gen_ai.tool.call.arguments": bounded(JSON.stringify(event.input ?? null)) };
    case "tool.completed":
      return { "gen_ai.tool.call.result": bounded(textOf(event.result.content)) };
    default:
      return {};
  }
}
