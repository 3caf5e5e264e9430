// OpenTelemetry's standard variables. An empty one counts as unset.

import { type Env, variable } from "../../core/util/places.js";

export const lowerCaseSetting = (env: Env, name: string): string | undefined => variable(env, name)?.toLowerCase();

/** The setting for traces, else the one for every signal. */
export const otlpSetting = (env: Env, name: string): string | undefined =>
  variable(env, `OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? variable(env, `OTEL_EXPORTER_OTLP_${name}`);

export function isTraced(env: Env): boolean {
  if (lowerCaseSetting(env, "OTEL_SDK_DISABLED") === "true") return false;
  const exporters = lowerCaseSetting(env, "OTEL_TRACES_EXPORTER")?.split(/\s*,\s*/);
  return exporters ? exporters.includes("otlp") : otlpSetting(env, "ENDPOINT") !== undefined;
}

export const capturesContent = (env: Env): boolean =>
  ["true", "span_only", "span_and_event"].includes(
    lowerCaseSetting(env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") ?? "",
  );
