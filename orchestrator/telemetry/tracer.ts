// Turns a fold's spans into the SDK's, with ids that any host of the run would give them.
import { createHash } from "node:crypto";
import { defaultTextMapGetter, ROOT_CONTEXT, SpanKind, SpanStatusCode, TraceFlags, trace } from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import * as sdk from "@opentelemetry/sdk-trace";
import type { Run } from "../../core/protocol/run.js";
import { type Env, packageVersion, variable } from "../../core/util/places.js";
import { lowerCaseSetting } from "./settings.js";
import type { TraceMark } from "./source.js";
import type { Span } from "./spans.js";

/** Undefined if the run is not sampled. Nothing is registered globally, so a program's own tracing is left alone. */
export function tracerFor(run: Run, mark: TraceMark, env: Env): ((span: Span) => sdk.ReadableSpan[]) | undefined {
  const idOf = (key: string, digits: number) =>
    createHash("sha256").update(`${run.id} ${run.createdAt} ${key}`).digest("hex").slice(0, digits);
  const outer = new W3CTraceContextPropagator().extract(ROOT_CONTEXT, mark, defaultTextMapGetter);
  const { traceId = idOf("trace", 32), traceState } = trace.getSpanContext(outer) ?? {};
  const { decision } = samplerOf(env).shouldSample(outer, traceId, "invoke_agent", SpanKind.INTERNAL, {}, []);
  if (decision !== sdk.SamplingDecision.RECORD_AND_SAMPLED) return undefined;

  let key = "";
  const ended: sdk.ReadableSpan[] = [];
  const settled = async () => {};
  const tracer = new sdk.TracerProvider({
    resource: resourceOf(env),
    sampler: new sdk.AlwaysOnSampler(),
    idGenerator: { generateTraceId: () => traceId, generateSpanId: () => idOf(key, 16) },
    spanProcessors: [{ onStart() {}, onEnd: (span) => ended.push(span), forceFlush: settled, shutdown: settled }],
  }).getTracer("cordon", packageVersion());

  const under = (parent: string) =>
    trace.setSpanContext(outer, { traceId, traceState, spanId: idOf(parent, 16), traceFlags: TraceFlags.SAMPLED });

  return ({ name, attributes, ...span }) => {
    key = span.key;
    const kind = attributes["gen_ai.operation.name"] === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const options = { kind, attributes, startTime: new Date(span.start) };
    const made = tracer.startSpan(name, options, span.parent ? under(span.parent) : outer);
    for (const event of span.events) made.addEvent(event.name, event.attributes, new Date(event.at));
    if (attributes["error.type"]) made.setStatus({ code: SpanStatusCode.ERROR });
    made.end(new Date(span.end ?? span.start));
    return ended.splice(0);
  };
}

function samplerOf(env: Env): sdk.Sampler {
  const name = lowerCaseSetting(env, "OTEL_TRACES_SAMPLER") ?? "parentbased_always_on";
  const given = Number(variable(env, "OTEL_TRACES_SAMPLER_ARG"));
  const ratio = name.endsWith("traceidratio") && given >= 0 ? given : 1;
  const root = name.endsWith("always_off")
    ? new sdk.AlwaysOffSampler()
    : ratio < 1
      ? new sdk.TraceIdRatioBasedSampler(ratio)
      : new sdk.AlwaysOnSampler();
  return name.startsWith("parentbased") ? new sdk.ParentBasedSampler({ root }) : root;
}

function resourceOf(env: Env) {
  const name = variable(env, "OTEL_SERVICE_NAME");
  return defaultResource()
    .merge(resourceFromAttributes({ "service.name": "cordon", "service.version": packageVersion() }))
    .merge(detectResources({ detectors: [envDetector] }))
    .merge(resourceFromAttributes(name ? { "service.name": name } : {}));
}
