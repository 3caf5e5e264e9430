// `cordon init`: a first cordon.yaml, from what the repository holds.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { hostProblem } from "../../core/policy/hosts.js";
import type { Setup } from "../../core/protocol/config.js";
import { DEFAULTS } from "../../core/protocol/grant.js";
import { problemOf } from "./read/located.js";
import { readText } from "./read/text.js";

interface Proposal {
  verify?: string;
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

function renderYaml({ verify, image, setup }: Omit<Proposal, "text">, docker: boolean): string {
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
  const read = fileReader(root);
  const found = TOOLCHAINS.flatMap((toolchain) => toolchain(read) ?? []);
  // Prefer a toolchain that has tests: a package.json may be there only for a formatter.
  const tested = found.find(({ verify }) => verify);
  const main = tested?.image ? tested : found[0];
  const verify = (docker && tested?.verifyAfterSetup) || tested?.verify;
  const setup = main?.setup && { ...main.setup, network: registryHosts(read, main.setup.keys) };
  const proposal = { verify, image: main?.image, setup };
  return { ...proposal, text: renderYaml(proposal, docker) };
}

interface Toolchain {
  verify?: string;
  image?: string;
  setup?: { run: string; keys: string[] };
  /** In place of `verify`, where the dependencies come from `setup`. */
  verifyAfterSetup?: string;
}

/** The text of a file at the repository's root. Undefined if it is absent; empty for a folder. */
type ReadFile = (name: string) => string | undefined;

const present = (read: ReadFile, ...names: string[]): string[] => names.filter((name) => read(name) !== undefined);

/** Only a workspace's ignored files outlast `setup`, so a tool's downloads go to a folder that ignores itself. */
function keptIn(variable: string, folder: string) {
  const run = (command: string) => `${variable}="$PWD/${folder}" ${command}`;
  return { run, fill: (command: string) => `${run(command)} && echo '*' > ${folder}/.gitignore` };
}

function manifestOf(read: ReadFile): { scripts?: Record<string, unknown>; packageManager?: unknown } {
  try {
    return JSON.parse(read("package.json") ?? "") ?? {};
  } catch {
    return {};
  }
}

function node(read: ReadFile): Toolchain | undefined {
  if (read("package.json") === undefined) return undefined;
  const { scripts = {}, packageManager } = manifestOf(read);
  const [lock] = present(read, "pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json");
  const manager = /^(pnpm|yarn|npm)/.exec(String(packageManager ?? lock))?.[1] ?? "npm";
  const script = ["test", "check", "build"].find(
    (name) => scripts?.[name] && !/no test specified/.test(String(scripts[name])),
  );
  const verify = script && `${manager} ${script === "test" ? "test" : `run ${script}`}`;
  const major = /^v?(\d+)/.exec(read(".nvmrc") ?? read(".node-version") ?? "")?.[1] ?? "24";
  const common = { verify, image: `node:${major}` };
  const keys = ["**/package.json", ...(lock ? [lock] : [])];
  if (manager === "npm") return { ...common, setup: { run: lock ? "npm ci" : "npm install --no-package-lock", keys } };

  const corepack = keptIn("COREPACK_HOME", ".corepack");
  const frozen = manager === "yarn" && read(".yarnrc.yml") !== undefined ? "--immutable" : "--frozen-lockfile";
  return {
    ...common,
    setup: { run: corepack.fill(`corepack ${manager} install${lock ? ` ${frozen}` : ""}`), keys },
    verifyAfterSetup: verify && corepack.run(`corepack ${verify}`),
  };
}

function pythonInstall(lock: string | undefined, lists: string[], usesPytest: boolean): string {
  const withTool = (tool: string) => `python3 -m venv /tmp/tools && /tmp/tools/bin/pip install ${tool} &&`;
  if (lock === "uv.lock") return `${withTool("uv")} /tmp/tools/bin/uv sync --frozen`;
  if (lock) return `${withTool("poetry")} POETRY_VIRTUALENVS_IN_PROJECT=true /tmp/tools/bin/poetry install`;
  const wanted = lists.length > 0 ? lists.map((list) => `-r ${list}`).join(" ") : "-e .";
  return `python3 -m venv .venv && .venv/bin/pip install ${wanted}${usesPytest ? " pytest" : ""}`;
}

function python(read: ReadFile): Toolchain | undefined {
  const lists = present(read, "requirements.txt", "requirements-dev.txt", "requirements-test.txt");
  const manifests = [...present(read, "pyproject.toml", "setup.py", "setup.cfg"), ...lists];
  if (manifests.length === 0) return undefined;
  const [lock] = present(read, "uv.lock", "poetry.lock");
  const usesPytest =
    present(read, "pytest.ini", "conftest.py", "tests/conftest.py").length > 0 ||
    [...manifests, "tox.ini"].some((name) => read(name)?.includes("pytest"));
  const [folder] = present(read, "tests", "test");
  const [venv] = present(read, ".venv", "venv");
  const runner = usesPytest ? "-m pytest" : folder && `-m unittest discover -s ${folder}`;
  const version = /^3\.\d+/.exec(read(".python-version") ?? "")?.[0] ?? "3";
  return {
    verify: runner && `${venv ? `${venv}/bin/python` : "python3"} ${runner}`,
    verifyAfterSetup: runner && `.venv/bin/python ${runner}`,
    image: `python:${version}`,
    setup: { run: pythonInstall(lock, lists, usesPytest), keys: [...manifests, ...(lock ? [lock] : [])] },
  };
}

function rust(read: ReadFile): Toolchain | undefined {
  const manifest = read("Cargo.toml");
  if (manifest === undefined) return undefined;
  const verify = `cargo test --offline${/^\[workspace\]/m.test(manifest) ? " --workspace" : ""}`;
  const cargo = keptIn("CARGO_HOME", ".cargo-home");
  const setup = { run: cargo.fill("cargo fetch"), keys: ["**/Cargo.toml", ...present(read, "Cargo.lock")] };
  return { verify, image: "rust:1", setup, verifyAfterSetup: cargo.run(verify) };
}

function go(read: ReadFile): Toolchain | undefined {
  const manifest = read("go.mod");
  if (manifest === undefined) return undefined;
  const common = { verify: "go test ./...", image: `golang:${/^go (1\.\d+)/m.exec(manifest)?.[1] ?? "1"}` };
  if (read("go.sum") === undefined || read("vendor/modules.txt") !== undefined) return common;
  const modules = keptIn("GOMODCACHE", ".go-modules");
  const setup = { run: modules.fill("go mod download -modcacherw"), keys: ["go.mod", "go.sum"] };
  return { ...common, setup, verifyAfterSetup: modules.run(common.verify) };
}

function make(read: ReadFile): Toolchain | undefined {
  const makefile = read("GNUmakefile") ?? read("Makefile") ?? read("makefile") ?? "";
  const target = ["test", "check"].find((name) => new RegExp(`^${name} *:(?!=)`, "m").test(makefile));
  return target ? { verify: `make ${target}` } : undefined;
}

const TOOLCHAINS = [node, python, rust, go, make];
