// `cordon init`: a first cordon.yaml, from what the repository holds.
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { literalGlob } from "../../core/policy/glob.js";
import { hostProblem } from "../../core/policy/hosts.js";
import { inFolder } from "../../core/policy/narrow.js";
import type { Setup } from "../../core/protocol/config.js";
import { DEFAULTS } from "../../core/protocol/grant.js";
import { foldersAbove } from "../../core/protocol/names.js";
import { type ReadFile, TOOLCHAINS } from "./ecosystems.js";
import { problemOf } from "./read/located.js";
import { readText } from "./read/text.js";

interface Proposal {
  verify?: string;
  /** `verify` with a build step before it, for a project that has one. */
  building?: string;
  image?: string;
  /** Its `network` holds the hosts that the lock files name, and is empty if they name none. */
  setup?: Setup;
  /** A cordon.yaml with comments. */
  text: string;
}

const MAX_LOCK_BYTES = 64 * 1024 * 1024;
const DOWNLOAD = /\b(?:resolved|tarball|url|registry|npmRegistryServer)["':= ]+https?:\/\/(?:[^/\s@"']*@)?([\w.:-]+)/g;

function fileReader(root: string): ReadFile {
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
function registryHosts(read: ReadFile, keys: string[]): string[] {
  const locks = keys.filter((key) => /lock|shrinkwrap/.test(key));
  const files = keys.includes("**/package.json") ? [...locks, ".npmrc", ".yarnrc.yml"] : locks;
  // In package-lock.json, a `url` is only where to send donations.
  const texts = files.map((name) => (read(name) ?? "").replaceAll('"url":', ""));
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

/** `needs` are lines for `sandbox`. */
export function renderYaml(
  { verify, image, setup }: Omit<Proposal, "text">,
  docker: boolean,
  needs: string[] = [],
): string {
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
      ...(needs.length > 0
        ? ["sandbox:", ...needs.map((line) => `  ${line} # verify needs this, and it needs \`cordon trust\``)]
        : ["# sandbox:"]),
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

interface ProposeOptions {
  /** Tasks will not have the user's own dependencies, so the text turns `setup` on. Otherwise it is a comment. */
  docker?: boolean;
  /** Where the user is, relative to the root. The nearest project at or above it is the one proposed. */
  folder?: string;
}

/** A workspace's packages share these files with its root. */
const SHARED =
  /^(pnpm-lock\.yaml|yarn\.lock|bun\.lockb?|package-lock\.json|uv\.lock|\.yarnrc\.yml|\.npmrc|\.nvmrc|\.node-version)$/;

/** Reads the repository and changes nothing. */
export function propose(root: string, { docker = false, folder = "" }: ProposeOptions = {}): Proposal {
  const atRoot = fileReader(root);
  const projects = [folder, ...foldersAbove(folder).reverse(), ""].map((path) => {
    const own = fileReader(join(root, path));
    const read: ReadFile = (name) => own(name) ?? (SHARED.test(name) ? atRoot(name) : undefined);
    return { path, own, read, found: TOOLCHAINS.flatMap((toolchain) => toolchain(read) ?? []) };
  });
  // Prefer a toolchain that has tests: a package.json may be there only for a formatter.
  const project =
    projects.find(({ found }) => found.some(({ verify }) => verify)) ?? projects.find(({ found }) => found[0]);
  if (!project) return { text: renderYaml({}, docker) };
  const { path, own, read, found } = project;
  const tested = found.find(({ verify }) => verify);
  const main = tested?.image ? tested : found[0];
  const there = (command?: string) => command && inFolder(path, command);
  const fromRoot = (key: string) =>
    SHARED.test(key) && own(key) === undefined ? key : posix.join(literalGlob(path), key);
  const setup = main?.setup && {
    run: inFolder(path, main.setup.run),
    keys: main.setup.keys.map(fromRoot),
    network: registryHosts(read, main.setup.keys),
  };
  const verify = (docker && tested?.verifyAfterSetup) || tested?.verify;
  const proposal = { verify: there(verify), image: main?.image, setup };
  const building = tested?.build && there(`${tested.build} && ${verify}`);
  return { ...proposal, building, text: renderYaml(proposal, docker) };
}
