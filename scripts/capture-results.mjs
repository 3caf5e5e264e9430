// Captures test/fixtures/results/ again from the real runners: node scripts/capture-results.mjs [FIXTURE...]
// Each runner must be on PATH. JavaScript's come from the node_modules that RUNNER_MODULES names, and NEWER_NODE names a
// Node of version 24 or later. Maven runs offline, on Debian's libsurefire-java, junit4 and compiler plugin.
// Every project has the same three tests, of which "adds" fails until the source is fixed.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const STATES = ["red", "green", "skipped", "removed", "moved", "unloadable", "exited"];
const modules = process.env.RUNNER_MODULES;

/** What a state means for any language. */
const traitsOf = (state) => ({
  sum: ["green", "moved"].includes(state) ? "a + b" : "a - b",
  file: state === "moved" ? "sums" : "math",
  broken: state === "unloadable" ? "}{" : "",
  exit: (code) => (state === "exited" ? code : ""),
  adds: (test, skipped) => ({ removed: "", skipped })[state] ?? test,
});

const javascript =
  (header, { suites = true, check = "assert.equal" } = {}) =>
  ({ sum, file, broken, exit, adds }) => {
    const start = `import assert from "node:assert"; import { add } from "../add.js"; ${header}\n`;
    const it = (call, title, args) =>
      `${call}("${title}", (t) => { ${check}(${args}); });`.replace("(t)", suites ? "()" : "(t)");
    const both = `${adds(it("it", "adds", "add(1, 2), 3"), it("it.skip", "adds", "add(1, 2), 3"))} ${it("it", "keeps", "add(1, 0), 1")}`;
    return {
      "package.json": '{ "type": "module" }',
      "add.js": `${exit("process.exit(0);")} export const add = (a, b) => ${sum}; ${broken}`,
      [`test/${file}.test.js`]: start + (suites ? `describe("sum", () => { ${both} });` : both),
      "test/zero.test.js": start + it("it", "zero", "add(0, 0), 0"),
    };
  };
const nodeTest = javascript('import { describe, it } from "node:test";');
const vitest = javascript('import { describe, it } from "vitest";');
const globals = javascript("");
const ava = javascript('import it from "ava";', { suites: false, check: "t.is" });

const python = ({ sum, file, broken, exit, adds }) => {
  const start = "import unittest\nfrom add import add\nclass Sum(unittest.TestCase):\n";
  const test = (name, args) => `  def test_${name}(self): self.assertEqual(${args})\n`;
  const first = test("adds", "add(1, 2), 3");
  return {
    "add.py": `${exit("import os; os._exit(0)")}\ndef add(a, b): return ${sum}\n${broken}`,
    [`test_${file}_a.py`]: start + adds(first, `  @unittest.skip("later")\n${first}`) + test("keeps", "add(1, 0), 1"),
    "test_zero.py": start + test("zero", "add(0, 0), 0"),
  };
};

const go = ({ sum, file, broken, exit, adds }) => {
  const test = (name, wrong, skip = "") =>
    `func Test${name}(t *testing.T) { ${skip} if ${wrong} { t.Fatal("wrong") } }\n`;
  const subtest = 'func TestSum(t *testing.T) { t.Run("keeps", func(t *testing.T) {}) }\n';
  const source = `import "os"\nvar _ = os.Args\nfunc init() { ${exit("os.Exit(0)")} }\nfunc Add(a, b int) int { return ${sum} }`;
  const first = adds(test("Adds", "Add(1, 2) != 3"), test("Adds", "Add(1, 2) != 3", "t.Skip();"));
  return {
    "go.mod": "module example\ngo 1.20",
    [`${file}/add.go`]: `package sum\n${source}${broken}`,
    [`${file}/add_test.go`]: `package sum\nimport "testing"\n${first}${subtest}`,
    "zero/zero_test.go": `package zero\nimport "testing"\n${test("Zero", "false")}`,
  };
};

const rust = ({ sum, file, broken, exit, adds }) => {
  const first = "#[test] fn adds() { assert_eq!(crate::add(1, 2), 3) }";
  return {
    "Cargo.toml": '[package]\nname = "sum"\nversion = "0.1.0"\nedition = "2021"',
    "src/lib.rs": `pub fn add(a: i32, b: i32) -> i32 { ${exit("std::process::exit(0);")} ${sum} } ${broken}
      #[cfg(test)] mod ${file} { ${adds(first, `#[ignore] ${first}`)} #[test] fn keeps() { assert_eq!(crate::add(1, 0), 1) } }`,
    "tests/zero.rs": "#[test] fn zero() { assert_eq!(sum::add(0, 0), 0) }",
  };
};

const java = ({ sum, file, broken, exit, adds }) => {
  const installed = (path) => readdirSync(`/usr/share/maven-repo/${path}`).findLast((name) => /^\d+\.\d/.test(name));
  const plugins = ["resources", "compiler", "surefire"].map((name) => {
    const id = `maven-${name}-plugin`;
    return `<plugin><artifactId>${id}</artifactId><version>${installed(`org/apache/maven/plugins/${id}`)}</version></plugin>`;
  });
  const test = (name, args) => `@Test public void ${name}() { Assert.assertEquals(${args}); }`;
  const suite = (name, body) => ({
    [`src/test/java/${name}.java`]: `import org.junit.*; public class ${name} { ${body} }`,
  });
  const first = test("adds", "3, Add.add(1, 2)");
  return {
    "pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>sum</artifactId><version>1</version>
      <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
      <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
      <build><plugins>${plugins.join("")}</plugins></build></project>`,
    "src/main/java/Add.java": `class Add { static int add(int a, int b) { ${exit("System.exit(0);")} return ${sum}; } } ${broken}`,
    ...suite(
      file === "math" ? "MathTest" : "SumsTest",
      adds(first, `@Ignore ${first}`) + test("keeps", "1, Add.add(1, 0)"),
    ),
    ...suite("ZeroTest", test("zero", "0, Add.add(0, 0)")),
  };
};

const cmake = ({ sum, broken, exit, adds }) => {
  const test = (name, args) => `add_test(NAME ${name} COMMAND sh add.sh ${args})\n`;
  const first = test("adds", "1 2 3");
  const tests = adds(first, `${first}set_tests_properties(adds PROPERTIES DISABLED ON)\n`) + test("keeps", "1 0 1");
  return {
    "CMakeLists.txt": `cmake_minimum_required(VERSION 3.10)\nproject(sum NONE)\nenable_testing()\n${tests}${test("zero", "0 0 0")}`,
    "add.sh": `${exit("exit 0")}\n${broken ? "(" : ""}a=$1 b=$2; [ $((${sum})) = $3 ] || { printf '1..1\\nnot ok 1 - inner\\n'; exit 1; }`,
  };
};

const maven = "mvn -B -o -Dmaven.repo.local=/usr/share/maven-repo test";
const jest = "NODE_OPTIONS='--experimental-vm-modules --no-warnings' jest --no-cache -i";
const ctest = "cmake . >/dev/null; ctest --output-on-failure";
const xml = (command) => `${command} >/dev/null 2>&1; cat results.xml 2>/dev/null`;

/** Each fixture's project, command, and the command that prints its runner's version. */
const FIXTURES = {
  "node-tap": [nodeTest, "node --test", "node -v"],
  "node-spec": [nodeTest, "node --test --test-reporter=spec", "node -v"],
  "node-newer": [nodeTest, "$NEWER_NODE --test", "$NEWER_NODE -v"],
  "node-junit": [nodeTest, "$NEWER_NODE --test --test-reporter=junit", "$NEWER_NODE -v"],
  jest: [globals, jest, "jest --version"],
  "jest-verbose": [globals, `${jest} --verbose`, "jest --version"],
  vitest: [vitest, "vitest run", "vitest -v"],
  "vitest-verbose": [vitest, "vitest run --reporter=verbose", "vitest -v"],
  "vitest-junit": [vitest, xml("vitest run --reporter=junit --outputFile=results.xml"), "vitest -v"],
  mocha: [globals, "mocha", "mocha --version"],
  "mocha-dot": [globals, "mocha -R dot", "mocha --version"],
  "mocha-tap": [globals, "mocha -R tap", "mocha --version"],
  ava: [ava, "ava", "ava --version"],
  pytest: [python, "pytest", "pytest --version"],
  "pytest-quiet": [python, "pytest -q", "pytest --version"],
  "pytest-verbose": [python, "pytest -v", "pytest --version"],
  "pytest-junit": [python, xml("pytest --junitxml=results.xml"), "pytest --version"],
  unittest: [python, "python3 -m unittest", "python3 -V"],
  "unittest-verbose": [python, "python3 -m unittest -v", "python3 -V"],
  go: [go, "go test ./...", "go version"],
  "go-verbose": [go, "go test -v ./...", "go version"],
  cargo: [rust, "cargo test --offline", "cargo -V"],
  maven: [java, maven, "mvn -B -v | sed -n 1p"],
  ctest: [cmake, ctest, "ctest --version | sed -n 1p"],
};

/** Only what the runners need is passed on, since some change their output under CI or under a coding agent. */
function run(command, cwd) {
  const { PATH, HOME, NEWER_NODE } = process.env;
  const env = { PATH: `${modules}/.bin:${PATH}`, HOME, NEWER_NODE, NO_COLOR: "1", LANG: "C.UTF-8" };
  return spawnSync("bash", ["-c", `exec 2>&1; ${command}`], { cwd, env, encoding: "utf8" }).stdout;
}

function capture(project, command, state) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "results-")));
  for (const [path, text] of Object.entries(project(traitsOf(state)))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  symlinkSync(modules, join(folder, "node_modules"));
  const output = run(command, folder);
  rmSync(folder, { recursive: true });
  return output
    .replace(/^\s+at .*\n|^.*\(node:.*\n/gm, "")
    .replaceAll(folder, "/project")
    .replace(/hostname="[^"]*"/g, 'hostname="host"')
    .replace(/(?<![\w<])(\.\.\/)*\.*\/(tmp|root|home|usr|opt|runners)\/[^\s"':]*/g, "/elsewhere");
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(FIXTURES);
mkdirSync("test/fixtures/results", { recursive: true });
for (const name of chosen) {
  const [project, command, version] = FIXTURES[name];
  const states = STATES.map((state) => `#### ${state}\n${capture(project, command, state)}`.replace(/\n?$/, "\n"));
  writeFileSync(`test/fixtures/results/${name}.txt`, `${command}\n${run(version).trim()}\n${states.join("")}`);
}
