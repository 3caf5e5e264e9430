// What each kind of project needs in order to be tested.

export interface Toolchain {
  verify?: string;
  image?: string;
  setup?: { run: string; keys: string[] };
  /** In place of `verify`, where the dependencies come from `setup`. */
  verifyAfterSetup?: string;
}

/** The text of a file at the repository's root. Undefined if it is absent; empty for a folder. */
export type Peek = (name: string) => string | undefined;

const present = (peek: Peek, ...names: string[]): string[] => names.filter((name) => peek(name) !== undefined);

/** Only a workspace's ignored files outlast `setup`, so a tool's downloads go to a folder that ignores itself. */
function keptIn(variable: string, folder: string) {
  const run = (command: string) => `${variable}="$PWD/${folder}" ${command}`;
  return { run, fill: (command: string) => `${run(command)} && echo '*' > ${folder}/.gitignore` };
}

function manifestOf(peek: Peek): { scripts?: Record<string, unknown>; packageManager?: unknown } {
  try {
    return JSON.parse(peek("package.json") ?? "") ?? {};
  } catch {
    return {};
  }
}

function node(peek: Peek): Toolchain | undefined {
  if (peek("package.json") === undefined) return undefined;
  const { scripts = {}, packageManager } = manifestOf(peek);
  const [lock] = present(peek, "pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json");
  const manager = /^(pnpm|yarn|npm)/.exec(String(packageManager ?? lock))?.[1] ?? "npm";
  const script = ["test", "check", "build"].find(
    (name) => scripts?.[name] && !/no test specified/.test(String(scripts[name])),
  );
  const verify = script && `${manager} ${script === "test" ? "test" : `run ${script}`}`;
  const major = /^v?(\d+)/.exec(peek(".nvmrc") ?? peek(".node-version") ?? "")?.[1] ?? "24";
  const common = { verify, image: `node:${major}` };
  const keys = ["**/package.json", ...(lock ? [lock] : [])];
  if (manager === "npm") return { ...common, setup: { run: lock ? "npm ci" : "npm install --no-package-lock", keys } };

  const corepack = keptIn("COREPACK_HOME", ".corepack");
  const frozen = manager === "yarn" && peek(".yarnrc.yml") !== undefined ? "--immutable" : "--frozen-lockfile";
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

function python(peek: Peek): Toolchain | undefined {
  const lists = present(peek, "requirements.txt", "requirements-dev.txt", "requirements-test.txt");
  const manifests = [...present(peek, "pyproject.toml", "setup.py", "setup.cfg"), ...lists];
  if (manifests.length === 0) return undefined;
  const [lock] = present(peek, "uv.lock", "poetry.lock");
  const usesPytest =
    present(peek, "pytest.ini", "conftest.py", "tests/conftest.py").length > 0 ||
    [...manifests, "tox.ini"].some((name) => peek(name)?.includes("pytest"));
  const [folder] = present(peek, "tests", "test");
  const [venv] = present(peek, ".venv", "venv");
  const runner = usesPytest ? "-m pytest" : folder && `-m unittest discover -s ${folder}`;
  const version = /^3\.\d+/.exec(peek(".python-version") ?? "")?.[0] ?? "3";
  return {
    verify: runner && `${venv ? `${venv}/bin/python` : "python3"} ${runner}`,
    verifyAfterSetup: runner && `.venv/bin/python ${runner}`,
    image: `python:${version}`,
    setup: { run: pythonInstall(lock, lists, usesPytest), keys: [...manifests, ...(lock ? [lock] : [])] },
  };
}

function rust(peek: Peek): Toolchain | undefined {
  const manifest = peek("Cargo.toml");
  if (manifest === undefined) return undefined;
  const verify = `cargo test --offline${/^\[workspace\]/m.test(manifest) ? " --workspace" : ""}`;
  const cargo = keptIn("CARGO_HOME", ".cargo-home");
  const setup = { run: cargo.fill("cargo fetch"), keys: ["**/Cargo.toml", ...present(peek, "Cargo.lock")] };
  return { verify, image: "rust:1", setup, verifyAfterSetup: cargo.run(verify) };
}

function go(peek: Peek): Toolchain | undefined {
  const manifest = peek("go.mod");
  if (manifest === undefined) return undefined;
  const common = { verify: "go test ./...", image: `golang:${/^go (1\.\d+)/m.exec(manifest)?.[1] ?? "1"}` };
  if (peek("go.sum") === undefined || peek("vendor/modules.txt") !== undefined) return common;
  const modules = keptIn("GOMODCACHE", ".go-modules");
  const setup = { run: modules.fill("go mod download -modcacherw"), keys: ["go.mod", "go.sum"] };
  return { ...common, setup, verifyAfterSetup: modules.run(common.verify) };
}

function make(peek: Peek): Toolchain | undefined {
  const makefile = peek("GNUmakefile") ?? peek("Makefile") ?? peek("makefile") ?? "";
  const target = ["test", "check"].find((name) => new RegExp(`^${name} *:(?!=)`, "m").test(makefile));
  return target ? { verify: `make ${target}` } : undefined;
}

export const TOOLCHAINS = [node, python, rust, go, make];
