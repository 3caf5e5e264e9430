// A project's models: the entries of cordon.yaml, the default model, and the set-up in the user's Claude Code settings.
import { join } from "node:path";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import type { Config, ModelSettings } from "../../core/protocol/config.js";
import { serviceOf } from "../../core/protocol/models.js";
import { HEADER_VARIABLE, headerVariables } from "../../core/protocol/services.js";
import { isRecord } from "../../core/util/json.js";
import { type Env, variable } from "../../core/util/places.js";
import { isWebUrl } from "../../core/util/url.js";
import { type Located, quoted } from "./read/located.js";
import { parseJson } from "./read/parse.js";
import { readText } from "./read/text.js";
import { isTrusted, type Scope, userFolders } from "./scope.js";
import type { Settings } from "./settings.js";

type Models = Config["models"];

/** The models of one cordon.yaml, less those that reach somewhere and are not trusted. */
export function readModels(scope: Scope, data: Located<Settings>) {
  const entries = data.at("models").entries();
  const allowed = entries.filter(([name, entry]) => allowsModel(scope, name, entry));
  const modelsLeftOut = entries.filter((entry) => !allowed.includes(entry)).map(([name]) => name);
  const models: Models = Object.fromEntries(allowed.map(([name, entry]) => [name, entry.value]));
  const { model = "" } = data.value;
  const isDefined = entries.some(([name]) => name === model);
  const usable = isDefined ? !modelsLeftOut.includes(model) : allowsModel(scope, model, data.at("model").with({}));
  return { models, modelsLeftOut, model: usable ? data.value.model : undefined };
}

function allowsModel(scope: Scope, name: string, data: Located<ModelSettings>): boolean {
  const { provider, baseUrl, keyEnv, headers, price } = data.value;
  if (baseUrl && !isWebUrl(baseUrl)) {
    throw data.at("baseUrl").error(`${quoted(baseUrl)} is not a URL. Write one such as http://localhost:11434/v1.`);
  }
  if (keyEnv && !/^[A-Za-z_]\w*$/.test(keyEnv)) {
    throw data.at("keyEnv").error("keyEnv must be the name of a variable, not the key itself.");
  }
  for (const [header, value] of data.at("headers").entries()) checkHeader(header, value);
  const vendor = provider?.startsWith("openai") ? "OpenAI" : provider !== "anthropic" && provider;
  const place = baseUrl || vendor || serviceOf(name, data.value)?.name;
  const reach = [
    place && `at ${place}`,
    keyEnv && `with the key in ${keyEnv}`,
    headers && `with the headers ${JSON.stringify(headers)}`,
    price && `priced at $${price.input} in and $${price.output} out`,
  ].filter(Boolean);
  return reach.length === 0 || isTrusted(scope, data, `the model ${name} ${reach.join(" ")}`, data.value);
}

const CONNECTION_HEADER = /^(host|connection|keep-alive|upgrade|expect|te|transfer-encoding|content-.*|x-cordon-.*)$/i;
const SECRET_HEADER = /auth|key|token|secret|cookie|passw|credential|signature/i;

function checkHeader(name: string, data: Located<string>): void {
  if (!/^[\w-]+$/.test(name) || CONNECTION_HEADER.test(name))
    throw data.error(`${quoted(name)} is not a header that a model's entry can set. Remove it.`);
  if (/[^\x20-\x7e]/.test(data.value)) throw data.error("A header holds only one line of ASCII text. Correct it.");
  const literal = data.value.replace(HEADER_VARIABLE, "");
  const hasVariable = headerVariables({ name: data.value }).length > 0;
  if ((SECRET_HEADER.test(name) && !hasVariable) || maskLikelySecrets(literal) !== literal)
    throw data.error(`Config is stored with each run, so it cannot hold the secret for ${name}. Write \${VARIABLE}.`);
}

const withEntry = (models: Models, name: string | undefined, entry: ModelSettings): Models =>
  name && serviceOf(name) ? { [name]: entry, ...models } : models;

/** A worker calls another vendor's model only if the run lists it, so that no repository's file can choose one unasked. */
export const withChosenModel = (models: Models, name: string | undefined): Models => withEntry(models, name, {});

/** Whatever ANTHROPIC_MODEL names is served by Claude Code's endpoint, even if it sounds like another vendor's. */
export function defaultModel(chosen: string | undefined, env: Env, models: Models): { model?: string; models: Models } {
  if (chosen) return { model: chosen, models: withChosenModel(models, chosen) };
  const model = variable(env, "ANTHROPIC_MODEL")?.replace(/^opusplan$|^default$/, "sonnet");
  return { model, models: withEntry(models, model, { provider: "anthropic" }) };
}

const SET_UP =
  /^(ANTHROPIC_|CLAUDE_CODE_(USE_|SKIP_|API_KEY_HELPER_)|AWS_|CLOUD_ML_REGION$|VERTEX_REGION_|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)$|(HTTPS|NO)_PROXY$)/i;

/**
 * `env` with the model variables and the key helper of the user's own settings.json, which win as they do in Claude
 * Code. The result is for calling models only, and is never stored.
 */
export function withClaudeSetUp(env: Env): Env {
  const path = join(userFolders(env).claude, "settings.json");
  const text = readText(path);
  const settings = text?.trim() ? parseJson(text, path).value : undefined;
  if (!isRecord(settings)) return env;
  const variables = Object.entries(isRecord(settings.env) ? settings.env : {})
    .filter(([name, value]) => SET_UP.test(name) && typeof value !== "object")
    .map(([name, value]) => [name, String(value)]);
  const helper = typeof settings.apiKeyHelper === "string" ? { CORDON_KEY_HELPER: settings.apiKeyHelper } : {};
  return { ...helper, ...env, ...Object.fromEntries(variables) };
}
