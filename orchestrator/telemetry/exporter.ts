// The official OTLP exporter that the variables ask for.

import { parseKeyPairsIntoRecord } from "@opentelemetry/core";
import type { SpanExporter } from "@opentelemetry/sdk-trace";
import { UsageError } from "../../core/util/errors.js";
import { type Env, variable } from "../../core/util/places.js";
import { isWebUrl } from "../../core/util/url.js";
import { otlpSetting } from "./settings.js";

export async function openExporter(env: Env): Promise<SpanExporter> {
  switch (otlpSetting(env, "PROTOCOL")?.toLowerCase() ?? "http/protobuf") {
    case "http/protobuf":
      return new (await import("@opentelemetry/exporter-trace-otlp-proto")).OTLPTraceExporter(overHttp(env));
    case "http/json":
      return new (await import("@opentelemetry/exporter-trace-otlp-http")).OTLPTraceExporter(overHttp(env));
    case "grpc": {
      const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-grpc");
      return new OTLPTraceExporter({ url: otlpSetting(env, "ENDPOINT") });
    }
    default:
      throw new UsageError("Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, http/json or grpc.");
  }
}

/** Left to itself, an exporter reads only the process's variables, and takes a mistyped address to mean localhost. */
function overHttp(env: Env) {
  const base = variable(env, "OTEL_EXPORTER_OTLP_ENDPOINT")?.replace(/\/+$/, "");
  const url = variable(env, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") ?? (base && `${base}/v1/traces`);
  if (url !== undefined && !isWebUrl(url))
    throw new UsageError(
      "The collector's address is not a URL. Start OTEL_EXPORTER_OTLP_ENDPOINT with http:// or https://.",
    );
  const headers = {
    ...parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_HEADERS),
    ...parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_TRACES_HEADERS),
  };
  return { url, headers };
}
