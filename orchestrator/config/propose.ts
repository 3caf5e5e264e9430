// `cordon init`: a first cordon.yaml, from what the repository holds.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { hostProblem } from "../../core/policy/hosts.js";
import type { Setup } from "../../core/protocol/config.js";
import { DEFAULTS } from "../../core/protocol/grant.js";
import { type Peek, TOOLCHAINS } from "./propose/toolchains.js";
import { problemOf } from "./read/problem.js";
import { readText } from "./read/text.js";

export interface Proposal {
  verify?: string;
  image?: string;
  /** Its `network` holds the hosts that the lock files name, and is empty if they name none. */
  setup?: Setup;
  /** A cordon.yaml with comments. */
  text: string;
}

const MAX_LOCK_BYTES = 64 * 1024 * 1024;
const DOWNLOAD = /\b(?:resolved|tarball|url|registry|npmRegistryServer)["':= ]+https?:\/\/(?:[^/\s@"']*@)?([\w.:-]+)/g;

function peekIn(root: string): Peek {
  return (name) => {
    try {
      return readText(join(root, name), { maxBytes: MAX_LOCK_BYTES });
    } catch (error) {
      problemOf(error);
      return existsSync(join(root, name)) ? "" : undefined;
    }
  };
}

/** Teams use registries and mirrors of their own, so the hosts are read from the files that record downloads. */
function hostsOf(peek: Peek, keys: string[]): string[] {
  const locks = keys.filter((key) => /lock|shrinkwrap/.test(key));
  const files = keys.includes("**/package.json") ? [...locks, ".npmrc", ".yarnrc.yml"] : locks;
  // In package-lock.json, a `url` is only where to send donations.
  const texts = files.map((name) => (peek(name) ?? "").replaceAll('"url":', ""));
  const hosts = new Set(texts.flatMap((text) => Array.from(text.matchAll(DOWNLOAD), ([, host = ""]) => host)));
  return [...hosts].filter((host) => !hostProblem(host)).sort();
}

const scalar = (text: string): string =>
  /^[\w.][\w ./-]*(:\S+)?$/.test(text) ? text : `'${text.replaceAll("'", "''")}'`;
const list = (items: string[]): string => `[${items.map((item) => JSON.stringify(item)).join(", ")}]`;

function setupLines({ run, keys, network }: Setup): string[] {
  const advice =
    network.length > 0 ? "needs `cordon trust`" : "add your package registry's hosts, then run `cordon trust`";
  return ["setup:", `  run: ${scalar(run)}`, `  keys: ${list(keys)}`, `  network: ${list(network)} # ${advice}`];
}

function textOf({ verify, image, setup }: Omit<Proposal, "text">, docker: boolean): string {
  const sections = [
    [
      "# A run is completed only if this passes, in a fresh sandbox, on its final files.",
      verify ? `verify: ${scalar(verify)}` : "# verify: make test",
    ],
    image ? ["# The image that tasks run in when the sandbox is Docker.", `image: ${scalar(image)}`] : [],
    setup
      ? [
          "# Installs dependencies where yours cannot be carried in: in Docker, and on remote workers.",
          ...setupLines(setup).map((line) => (docker ? line : `# ${line}`)),
        ]
      : [],
    [`# model: ${DEFAULTS.model}`, `# budget: { usd: ${DEFAULTS.usd}, minutes: 30 }`],
    [
      "# sandbox:",
      '#   write: ["src/**", "test/**"]   # absent: everything',
      '#   hide: ["secrets/**"]',
      '#   network: ["api.example.com"]   # needs `cordon trust`',
      "#   env: [DATABASE_URL]            # needs `cordon trust`",
    ],
    ["# permissions:", '#   deny: ["Bash(git push *)"]'],
  ];
  return `${sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n")}\n`;
}

/**
 * Reads the repository and changes nothing. With `docker`, tasks will not have the user's own dependencies, so the text
 * turns `setup` on; otherwise it holds it as a comment.
 */
export function propose(root: string, { docker = false } = {}): Proposal {
  const peek = peekIn(root);
  const found = TOOLCHAINS.flatMap((toolchain) => toolchain(peek) ?? []);
  // A package.json that only holds a formatter says less than a toolchain with tests.
  const tested = found.find(({ verify }) => verify);
  const main = tested?.image ? tested : found[0];
  const verify = (docker && tested?.verifyAfterSetup) || tested?.verify;
  const setup = main?.setup && { ...main.setup, network: hostsOf(peek, main.setup.keys) };
  const proposal = { verify, image: main?.image, setup };
  return { ...proposal, text: textOf(proposal, docker) };
}
