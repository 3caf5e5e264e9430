// What a model's name means: which provider serves it, under which id, and at what price.
import { type Env, variable } from "../util/places.js";
import { hostOf } from "../util/url.js";
import type { Config, Effort, ModelSettings, Price, ProviderName } from "./config.js";
import { type Listing, markedUp, type Pricing, priceTable, type Sizes } from "./prices.js";
import {
  awsRegion,
  CLOUD_CREDENTIALS,
  chosenCloud,
  headerVariables,
  isClaudeApi,
  isCloud,
  type ModelService,
  OPENAI,
  serviceAt,
  serviceNamed,
  vertexRegion,
} from "./services.js";

/** `window` and `maxOutput` are present only if config sets them. */
export interface Model extends ModelSettings, Pricing {
  name: string;
  provider: ProviderName;
  id: string;
  /** Present if its name alone chose where it is served. */
  service?: ModelService;
  /** Whether its calls count against money limits. */
  priced: boolean;
  /** Its price is unknown, so it has `GUESSED_PRICE`. */
  guessed: boolean;
  /** The sizes to assume when neither config nor the endpoint states them. */
  builtIn: Sizes;
  /** The efforts to assume that it takes, when the endpoint does not say. */
  efforts: Effort[];
  /** The retired model that was asked for, which this one stands in for. */
  replaces?: string;
}

/** As high as the dearest Claude model's, so that a money limit is more likely to stop a run early than late. */
const GUESSED_PRICE: Price = { input: 10, output: 50, cacheRead: 1 };
const UNLISTED_CLAUDE = { window: 200_000, maxOutput: 32_000 };
const UNLISTED = { window: 32_768, maxOutput: 8192 };
/** What Bedrock and Vertex charge for staying in one region, against their global endpoints. */
const REGIONAL_MARKUP = 1.1;

const LATEST = new Map([
  ["opus", "claude-opus-5-6"],
  ["sonnet", "claude-sonnet-5-6"],
  ["haiku", "claude-haiku-5-5"],
  ["fable", "claude-fable-5-2"],
]);

const CLAUDE_ID = /^claude-(\d-(\d-)?)?(opus|sonnet|haiku|fable|mythos)(-\d+)*(-latest)?$/;
const RETIRED = /^claude-(3-.*|sonnet-4(-[05])?|opus-4(-[01])?)$/;

const undated = (id: string) => id.replace(/-(\d{8}|latest)$/, "");

/** The API's id for a Claude model, however people write it: `opus`, `anthropic/claude-opus-5.6`, `Claude Opus 5.6`. */
function claudeId(name: string): string | undefined {
  const words = name
    .trim()
    .toLowerCase()
    .replace(/^anthropic[/:]|\[1m\]$|\(copilot\)$/g, "")
    .trim()
    .replace(/[\s.]+/g, "-")
    .replace(/^claude-/, "");
  return LATEST.get(words) ?? (CLAUDE_ID.test(`claude-${words}`) ? `claude-${words}` : undefined);
}

const successorOf = (id: string) =>
  RETIRED.test(undated(id)) ? [...LATEST].find(([line]) => id.includes(line))?.[1] : undefined;

const entryFor = (name: string | undefined, models: Config["models"]) =>
  name !== undefined && Object.hasOwn(models, name) ? models[name] : undefined;

export const isKnownModel = (name: string, models: Config["models"]): boolean =>
  entryFor(name, models) !== undefined || claudeId(name) !== undefined;

/** The service that an entry's name or id leads to, if the entry names no place of its own. */
export const serviceOf = (
  name: string,
  { id = name, provider, baseUrl }: ModelSettings = {},
): ModelService | undefined => (provider || baseUrl ? undefined : serviceNamed(id));

/**
 * An unknown name is taken as the id of a model at the Anthropic endpoint. `env` is that of whoever will call it, and
 * may move Claude's models to a cloud or give an alias another id.
 */
export function resolveModel(name: string, models: Config["models"], env: Env = {}): Model {
  const entryName = [name, claudeId(name)].find((one) => entryFor(one, models));
  const entry = entryFor(entryName, models) ?? {};
  const successor = entryName ? undefined : successorOf(claudeId(name) ?? "");
  if (successor) return { ...resolveModel(successor, models, env), name, replaces: claudeId(name) };

  const written = entry.id ?? entryName ?? name;
  const { listing, hosted, ...route } = routeOutsideClaude(written, entry, env) ?? routeToClaude(written, entry, env);
  const isClaude = isClaudeApi(route.provider);
  const guessed = hosted && !entry.price && !listing?.price;
  const stated = entry.price ?? (guessed ? GUESSED_PRICE : listing?.price);
  const price = stated && { ...stated, cacheWrite: stated.cacheWrite ?? stated.input * (isClaude ? 1.25 : 1) };
  const { window, maxOutput } = listing ?? (isClaude ? UNLISTED_CLAUDE : UNLISTED);
  return {
    ...entry,
    ...route,
    name,
    price,
    tiers: entry.price ? undefined : listing?.tiers,
    priced: price !== undefined,
    guessed,
    builtIn: { window, maxOutput },
    efforts: listing?.efforts ?? [],
  };
}

interface Route extends Pick<Model, "provider" | "id" | "service"> {
  listing?: Listing;
  /** Someone charges for it. */
  hosted: boolean;
}

function routeOutsideClaude(written: string, entry: ModelSettings, env: Env): Route | undefined {
  const service = serviceOf(written, entry);
  if (service && !isLeftToGateway(service, entry, env)) {
    const id = service.names.exec(written)?.[1] ?? written;
    return { provider: service.provider, id, service, listing: listingAt(service, id), hosted: !!service.keyEnv };
  }
  if (entry.provider !== "openai" && entry.provider !== "openai-responses") return undefined;
  const url = entry.baseUrl ?? variable(env, OPENAI.urlEnv) ?? OPENAI.url;
  const at = serviceAt(url);
  const hosted = !isLocal(url) || entry.keyEnv !== undefined;
  // OpenAI's current models take tools only through Responses.
  const provider = at === OPENAI ? OPENAI.provider : entry.provider;
  // Azure and gateways serve other vendors' models under their own names.
  const maker = at ?? (hosted ? serviceNamed(written) : undefined);
  return { provider, id: written, listing: maker && listingAt(maker, written), hosted };
}

/** A gateway serves other vendors' models too, for those who have no account with the vendor. */
const isLeftToGateway = ({ keyEnv, urlEnv }: ModelService, entry: ModelSettings, env: Env): boolean =>
  Boolean(keyEnv && !entry.keyEnv && variable(env, "ANTHROPIC_BASE_URL")) &&
  ![keyEnv, urlEnv].some((name) => variable(env, name));

const listingAt = ({ name, keyEnv }: ModelService, id: string): Listing | undefined =>
  keyEnv ? priceTable(name).get(id) : undefined;

const PRIVATE_HOST =
  /^([^.:]+|.*\.(localhost|local|lan|internal)|(0|10|127|192\.168|172\.(1[6-9]|2\d|3[01]))(\.\d+)+|::1|f[cd]\w\w:.*)$/;

const isLocal = (url: string): boolean => URL.canParse(url) && PRIVATE_HOST.test(hostOf(new URL(url)));

function routeToClaude(written: string, { baseUrl, keyEnv, ...entry }: ModelSettings, env: Env): Route {
  const named = entry.provider && isCloud(entry.provider) ? entry.provider : undefined;
  const provider = named ?? (baseUrl || keyEnv ? undefined : chosenCloud(env)) ?? "anthropic";
  const hosted = !baseUrl || !isLocal(baseUrl) || keyEnv !== undefined;
  // Another endpoint has its own names, such as `anthropic/claude-opus-5.6`, so an id given for one is sent as it is.
  const plain = baseUrl && !LATEST.has(written) ? undefined : claudeId(written);
  const line = [...LATEST].find(([, id]) => id === plain && !/\d/.test(written.replace(/\[1m\]/i, "")))?.[0];
  const pinned = line && !baseUrl ? variable(env, `ANTHROPIC_DEFAULT_${line.toUpperCase()}_MODEL`) : undefined;
  const given = pinned?.replace(/\[1m\]$/i, "");
  const id = given ?? (plain ? idAt(provider, plain, env) : written.replace(/\[1m\]$/i, ""));
  // A deployment's name or an ARN says nothing of its model, so it is taken for the one whose alias it has.
  const listing = claudeListing(provider, id, env) ?? (plain ? claudeListing(provider, plain, env) : undefined);
  return { provider, id, listing, hosted };
}

/** A cloud's name for one of Anthropic's ids. */
function idAt(provider: ProviderName, id: string, env: Env): string {
  if (provider === "vertex") {
    const dated = [...priceTable("anthropic").keys()].findLast((one) => undated(one) === undated(id)) ?? id;
    return dated.replace(/-(\d{8})$/, "@$1");
  }
  if (provider !== "bedrock") return id;
  const area = /^(us-gov|us|eu)-/.exec(awsRegion(env))?.[1] ?? "global";
  const profile = `${variable(env, "ANTHROPIC_BEDROCK_REGION_PREFIX") ?? area}.anthropic.${undated(id)}`;
  return (
    [...priceTable("bedrock").keys()].find((one) => undated(one.replace(/-v\d(:\d)?$/, "")) === profile) ?? profile
  );
}

/** Finds the model inside any id, such as `us.anthropic.claude-opus-5-6` or `claude-haiku-4-5@20251001`. */
function claudeListing(provider: ProviderName, id: string, env: Env): Listing | undefined {
  const exact = provider === "bedrock" ? priceTable("bedrock").get(id) : undefined;
  const inner = /claude-[a-z]+(-\d\d?(?!\d))+/.exec(id.replaceAll(".", "-"))?.[0];
  const listing = exact ?? priceTable("anthropic").get(inner ?? "");
  const regional =
    provider === "bedrock" ? !id.includes("global.") : provider === "vertex" && vertexRegion(env, id) !== "global";
  return listing && regional && !exact ? markedUp(listing, REGIONAL_MARKUP) : listing;
}

/** Tells which variables hold what a run's models sign in with. No task may have one, whatever it is called. */
export function credentialTest(models: Config["models"], env: Env): (variable: string) => boolean {
  const entries = Object.entries(models);
  const named = entries.flatMap(([name, entry]) => [
    entry.keyEnv,
    serviceOf(name, entry)?.keyEnv,
    ...headerVariables(entry.headers),
  ]);
  const providers = [chosenCloud(env), ...entries.map(([, { provider }]) => provider)];
  const clouds = providers.flatMap((one) => (one && isCloud(one) ? CLOUD_CREDENTIALS[one] : []));
  return (name) => named.includes(name) || clouds.some((pattern) => pattern.test(name));
}

/** What the user should know of a model before money is spent on it. */
export function modelWarning({ name, id, priced, guessed, replaces }: Model): string | undefined {
  const cure = `Set models.${name}.price in cordon.yaml.`;
  const { input, output } = GUESSED_PRICE;
  if (!priced) return `No money limit holds, since the price of ${name} is unknown. ${cure}`;
  if (guessed)
    return `The price of ${name} is unknown, so it counts as $${input} in and $${output} out per million tokens. ${cure}`;
  return replaces && `${replaces} is retired, so ${id} stands in for it.`;
}
