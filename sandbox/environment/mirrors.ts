// The addresses of the user's package mirrors. Tools file their caches by address, so they need it even when offline.
// Settings files hold tokens, so none is copied: each is written anew, from its addresses alone.

import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { attempt, readText } from "../../core/util/paths.js";
import { type Env, userHome } from "../../core/util/places.js";

export interface Mirrors {
  variables: Record<string, string>;
  /** The text of each settings file, by its path: absolute, or relative to the home folder. */
  files: Record<string, string>;
}

const VARIABLES = `npm_config_registry NPM_CONFIG_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY GOPROXY
  PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_EXTRA_INDEX_URL UV_DEFAULT_INDEX UV_INDEX`.split(/\s+/);

/** Some registries put the token in the path. */
const TOKEN = /(?=[\w-]*\d)(?=[\w-]*[a-z])\w{16}|[\da-f]{8}-[\da-f]{4}-/i;

/** A URL, or a list of them, without user, password or query. Undefined if a secret may remain. */
function address(value: unknown): string | undefined {
  if (typeof value !== "string") return undefined;
  const bare = value
    .trim()
    .replace(/^["']|["']$/g, "")
    .replace(/(?<=:\/\/)[^/\s]*@/g, "")
    .replace(/[?#]\S*/g, "");
  const paths = bare.replace(/:\/\/[^/\s]*/g, "");
  return /^(\w+=)?[\w+]+:\/\//.test(bare) && !/[@$]/.test(bare) && !TOKEN.test(paths) ? bare : undefined;
}

/** The lines of the form `key = address` whose key fits. */
function addressLines(text: string, key: RegExp, separator = "="): string {
  const lines = text.split(/\r?\n/).flatMap((line) => {
    const [name = "", ...value] = line.split(separator.trim());
    const url = key.test(name.trim()) && address(value.join(separator.trim()));
    return url ? `${name.trim()}${separator}${url}\n` : [];
  });
  return lines.join("");
}

const ADDRESS_KEY = /^(registry|index|url|index-url|extra-index-url)$/;
const PLAIN_KEY = /^(replace-with|name|default|explicit|protocol|directory|local-registry)$/;

/** What a TOML value holds of addresses and of the names that refer to them. */
function addressesIn(value: unknown, key = ""): unknown {
  if (Array.isArray(value)) {
    const items = value.flatMap((item) => addressesIn(item, key) ?? []);
    return items.length > 0 ? items : undefined;
  }
  if (typeof value !== "object" || value === null)
    return ADDRESS_KEY.test(key) ? address(value) : PLAIN_KEY.test(key) ? value : undefined;
  const entries = Object.entries(value).map(([name, inner]) => [name, addressesIn(inner, name)]);
  const kept = entries.filter(([, inner]) => inner !== undefined);
  // A table that has lost its address would be an error to its tool.
  const lostAddress = entries.some(([name, inner]) => /^(url|registry)$/.test(String(name)) && inner === undefined);
  return kept.length > 0 && !(lostAddress && key) ? Object.fromEntries(kept) : undefined;
}

function tomlAddresses(text: string, keys: string[]): string {
  const settings = Object.entries(attempt(() => parse(text)) ?? {}).filter(([key]) => keys.includes(key));
  const kept = addressesIn(Object.fromEntries(settings));
  return kept ? `${stringify(kept)}\n` : "";
}

function mavenMirrors(text: string): string {
  const mirrors = (text.replace(/<!--.*?-->/gs, "").match(/<mirror>.*?<\/mirror>/gs) ?? []).flatMap((mirror) => {
    const field = (name: string) => new RegExp(`<${name}>([^<]*)<`).exec(mirror)?.[1] ?? "";
    const url = address(field("url"));
    return url
      ? `<mirror><id>${field("id")}</id><mirrorOf>${field("mirrorOf")}</mirrorOf><url>${url}</url></mirror>`
      : [];
  });
  return mirrors.length > 0 ? `<settings><mirrors>${mirrors.join("")}</mirrors></settings>\n` : "";
}

export type HostTest = (host: string, port: number) => boolean;

/** `keeps` says whether a mirror on that host is wanted. */
export function findMirrors(env: Env, cargoHome: string, keeps: HostTest = () => true): Mirrors {
  const isWanted = (text: string) =>
    [...text.matchAll(/(https?):\/\/([\w.-]+)(?::(\d+))?/g)].every(([, scheme, host = "", port]) =>
      keeps(host, Number(port ?? (scheme === "https" ? 443 : 80))),
    );
  const home = (path: string) => readText(join(userHome(env), path));
  const config = (path: string) => readText(join(env.XDG_CONFIG_HOME || join(userHome(env), ".config"), path));
  const pip = addressLines(config("pip/pip.conf") || home(".pip/pip.conf"), /^(extra-)?index-url$/);
  const cargo = readText(join(cargoHome, "config")) || readText(join(cargoHome, "config.toml"));
  const files = {
    ".npmrc": addressLines(home(".npmrc"), /^(@[\w.-]+:)?registry$/),
    ".yarnrc.yml": addressLines(home(".yarnrc.yml").replace(/^\s.*$/gm, ""), /^npmRegistryServer$/, ": "),
    ".config/go/env": addressLines(config("go/env"), /^GOPROXY$/),
    ".config/pip/pip.conf": pip && `[global]\n${pip}`,
    ".config/uv/uv.toml": tomlAddresses(config("uv/uv.toml"), ["index", "index-url", "extra-index-url"]),
    ".m2/settings.xml": mavenMirrors(home(".m2/settings.xml")),
    [join(cargoHome, "config.toml")]: tomlAddresses(cargo, ["source", "registries"]),
  };
  const variables = VARIABLES.flatMap((name) => {
    const url = address(env[name]);
    return url && isWanted(url) ? [[name, url]] : [];
  });
  return {
    variables: Object.fromEntries(variables),
    files: Object.fromEntries(Object.entries(files).filter(([, text]) => text && isWanted(text))),
  };
}
