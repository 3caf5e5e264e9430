// How each ecosystem's projects are tested, built and installed, judged by their manifests.

interface Toolchain {
  verify?: string;
  /** Makes the build output that `verify` may need. */
  build?: string;
  image?: string;
  setup?: { run: string; keys: string[] };
  /** In place of `verify`, where the dependencies come from `setup`. */
  verifyAfterSetup?: string;
}

/** The text of a file in the project's folder. Undefined if it is absent; empty for a folder. */
export type ReadFile = (name: string) => string | undefined;

const present = (read: ReadFile, ...names: string[]): string[] => names.filter((name) => read(name) !== undefined);

/** Only a workspace's ignored files outlast `setup`, so a tool's downloads go to a folder that ignores itself. */
function keptIn(variable: string, folder: string) {
  const run = (command: string) => `${variable}="$PWD/${folder}" ${command}`;
  return { run, fill: (command: string) => `${run(command)} && echo '*' > ${folder}/.gitignore` };
}

function manifestOf(
  read: ReadFile,
  name = "package.json",
): { scripts?: Record<string, unknown>; packageManager?: unknown } {
  try {
    return JSON.parse(read(name) ?? "") ?? {};
  } catch {
    return {};
  }
}

const NODE_LOCKS = ["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json"];

function node(read: ReadFile): Toolchain | undefined {
  if (read("package.json") === undefined) return undefined;
  const { scripts = {}, packageManager } = manifestOf(read);
  const [lock] = present(read, ...NODE_LOCKS);
  const manager = /^(pnpm|yarn|bun|npm)/.exec(String(packageManager ?? lock))?.[1] ?? "npm";
  const script = ["test", "check", "build"].find(
    (name) => scripts?.[name] && !/no test specified/.test(String(scripts[name])),
  );
  // `bun test` is Bun's own runner, and not the script.
  const verify = script && `${manager} ${script === "test" && manager !== "bun" ? "test" : `run ${script}`}`;
  const major = /^v?(\d+)/.exec(read(".nvmrc") ?? read(".node-version") ?? "")?.[1] ?? "24";
  const build = scripts?.build && script !== "build" ? `${manager} run build` : undefined;
  const common = { verify, build, image: `node:${major}` };
  const keys = ["**/package.json", ...(lock ? [lock] : [])];
  if (manager === "npm") return { ...common, setup: { run: lock ? "npm ci" : "npm install --no-package-lock", keys } };
  if (manager === "bun")
    return { ...common, image: "oven/bun:1", setup: { run: `bun install${lock ? " --frozen-lockfile" : ""}`, keys } };

  const corepack = keptIn("COREPACK_HOME", ".corepack");
  const isNewYarn = manager === "yarn" && read(".yarnrc.yml") !== undefined;
  const [cache, frozen] = isNewYarn ? ["YARN_ENABLE_GLOBAL_CACHE=false ", "--immutable"] : ["", "--frozen-lockfile"];
  return {
    ...common,
    setup: { run: corepack.fill(`${cache}corepack ${manager} install${lock ? ` ${frozen}` : ""}`), keys },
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
  const [venv] = [...present(read, ".venv", "venv"), ...(read("env/pyvenv.cfg") ? ["env"] : [])];
  // Tests that form a package may import one another, which works only from the folder above.
  const top = read(`${folder}/__init__.py`) === undefined ? "" : " -t .";
  const runner = usesPytest ? "-m pytest" : folder && `-m unittest discover -s ${folder}${top}`;
  const version = /^3\.\d+/.exec(read(".python-version") ?? "")?.[0] ?? "3";
  const usesPoetry = lock === "poetry.lock" || read("pyproject.toml")?.includes("[tool.poetry");
  // A project that has a uv.lock may still be worked on without uv.
  const usesUv = lock === "uv.lock" && /^uv =/m.test(read(".venv/pyvenv.cfg") ?? "uv =");
  const manager = usesUv ? "uv" : usesPoetry && "poetry";
  const interpreter = manager ? `${manager} run python` : venv ? `${venv}/bin/python` : "python3";
  return {
    verify: runner && `${interpreter} ${runner}`,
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

function maven(read: ReadFile): Toolchain | undefined {
  if (read("pom.xml") === undefined) return undefined;
  return { verify: `${read("mvnw") === undefined ? "mvn" : "./mvnw"} -B test`, image: "maven:3" };
}

function gradle(read: ReadFile): Toolchain | undefined {
  const scripts = present(read, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts");
  if (scripts.length === 0) return undefined;
  return { verify: `${read("gradlew") === undefined ? "gradle" : "./gradlew"} test --offline`, image: "gradle:8" };
}

/** The user's own build folder is used, since it holds the options that they chose. */
function cmake(read: ReadFile): Toolchain | undefined {
  const manifest = read("CMakeLists.txt");
  if (manifest === undefined) return undefined;
  const folder =
    ["build", "cmake-build-debug", "_build", "out"].find((name) => read(`${name}/CMakeCache.txt`)) ?? "build";
  const build = `cmake -S . -B ${folder} && cmake --build ${folder}`;
  const hasTests = /enable_testing|include *\( *CTest/i.test(manifest) || read(`${folder}/CTestTestfile.cmake`);
  return { verify: hasTests ? `${build} && ctest --test-dir ${folder} --output-on-failure` : build };
}

function meson(read: ReadFile): Toolchain | undefined {
  if (read("meson.build") === undefined) return undefined;
  const folder = ["builddir", "_build"].find((name) => read(`${name}/build.ninja`)) ?? "build";
  return {
    verify: `(test -e ${folder}/build.ninja || meson setup ${folder}) && meson test -C ${folder} --print-errorlogs`,
  };
}

function perl(read: ReadFile): Toolchain | undefined {
  const isPerl = present(read, "Makefile.PL", "Build.PL", "dist.ini", "cpanfile").length > 0;
  return isPerl && read("t") !== undefined ? { verify: "prove -lr t", image: "perl:5" } : undefined;
}

function ruby(read: ReadFile): Toolchain | undefined {
  const [rakefile, gemfile] = [read("Rakefile"), read("Gemfile")];
  if (rakefile === undefined && gemfile === undefined) return undefined;
  const hasSpecs = present(read, ".rspec", "spec/spec_helper.rb").length > 0;
  const runner = hasSpecs ? "rspec" : rakefile !== undefined && read("test") !== undefined ? "rake test" : undefined;
  const locks = present(read, "Gemfile.lock");
  const gems = keptIn("BUNDLE_PATH", ".gems");
  const common = { verify: runner && (locks.length > 0 ? `bundle exec ${runner}` : runner), image: "ruby:3" };
  if (gemfile === undefined) return common;
  const setup = { run: gems.fill("bundle install"), keys: ["Gemfile", "*.gemspec", ...locks] };
  return { ...common, setup, verifyAfterSetup: runner && gems.run(`bundle exec ${runner}`) };
}

function php(read: ReadFile): Toolchain | undefined {
  if (read("composer.json") === undefined) return undefined;
  const hasSuite = present(read, "phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml").length > 0;
  const [installed] = present(read, "vendor/bin/pest", "vendor/bin/phpunit");
  const script = manifestOf(read, "composer.json").scripts?.test ? "composer test" : undefined;
  const suite = (program: string) => script ?? (hasSuite ? program : undefined);
  return {
    verify: suite(installed ?? (read("vendor") === undefined ? "vendor/bin/phpunit" : "phpunit")),
    verifyAfterSetup: suite(installed ?? "vendor/bin/phpunit"),
    image: "composer:2",
    setup: { run: "composer install --no-interaction", keys: present(read, "composer.json", "composer.lock") },
  };
}

/** Where several have tests, the first wins. */
export const TOOLCHAINS = [node, python, rust, go, maven, gradle, ruby, php, perl, cmake, meson, make];
