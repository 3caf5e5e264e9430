// The proof's pure rules: what a file is, what a command reaches, and which faults are planted.
import { describe, expect, test } from "vitest";
import { reachOf, withChecksOf } from "../../worker/proof/check-files.js";
import { broken, withFaults } from "../../worker/proof/faults.js";
import { isConventionalCheck, isProse } from "../../worker/proof/file-kinds.js";

const words = (text: string) => text.trim().split(/\s+/);
const reach = (command: string, files = {}, options = {}) => reachOf(command, async (path) => files[path], options);
const nothing = await reach("true");

describe("kinds of files", () => {
  test("tests, fixtures, golden files and runners' config are checks at any depth", () => {
    const checks = words(`test/a.js pkg/tests/data/x.json a.test.ts a_test.go test_a.py src/test/java/A.java ATest.java
      spec/a_spec.rb x/testdata/in __snapshots__/a.snap out.golden expected.txt cli.expected.json conftest.py
      web/jest.config.js .mocharc.yml .npmrc .cargo/config.toml .mvn/maven.config tox.ini tsconfig.json`);
    expect(checks.filter((path) => !isConventionalCheck(path))).toEqual([]);
    const others = words(
      "src/contest.js latest.py attestation/a.go Contest.java src/unexpected.js package.json Makefile",
    );
    expect(others.filter(isConventionalCheck)).toEqual([]);
  });

  test("prose and pictures need no command, but manifests and programs do", () => {
    const prose = (path: string, mode = "100644") => isProse({ path, after: { mode, oid: "" } });
    expect(words("README.md docs/a.RST a.png notes.txt LICENSE .gitignore").filter((path) => !prose(path))).toEqual([]);
    const others = words(
      "CMakeLists.txt requirements-dev.txt requirements/a.txt Makefile Dockerfile bin/tool .env a.json",
    );
    expect(others.filter((path) => prose(path))).toEqual([]);
    expect(prose("deploy", "100755")).toBe(false);
  });
});

describe("what a command reaches", () => {
  const files = {
    "package.json": JSON.stringify({
      scripts: {
        test: "npm run lint && CI=1 node tools/run.js",
        lint: "sh tools/lint.sh",
        start: "node tools/serve.js",
        loop: "npm run loop",
      },
    }),
    Makefile:
      "check: build unit-test\n\t@./tools/lint.sh\nunit-test:\n\tpython3 tools/run.py\nbuild:\n\tsh tools/build.sh\n",
    "sub/Makefile": "smoke-test:\n\tsh go.sh\n",
    "tools/lint.sh": "sh tools/check-more.sh\nnode tools/serve.js\n",
    ...Object.fromEntries(
      words(
        "sub/go.sh tools/run.js tools/run.py tools/serve.js tools/build.sh tools/check-more.sh src/cli.js main.py",
      ).map((path) => [path, ""]),
    ),
  };

  test.each([
    ["npm t", "tools/lint.sh tools/check-more.sh tools/run.js"],
    ["make -j 4", "tools/run.py tools/lint.sh tools/check-more.sh"],
    ["make -C sub smoke-test", "sub/go.sh"],
    ["cd sub && timeout 5m bash 'go.sh'", "sub/go.sh"],
    ["node src/cli.js && python3 main.py && sh missing.sh && npm run loop", ""],
  ])("%s", async (command, expected) => expect([...(await reach(command, files)).files].join(" ")).toBe(expected));

  test("a program that a cited command names is a check only by its name", async () => {
    const { files: found } = await reach("node tools/serve.js; sh tools/check-more.sh; make unit-test", files, {
      cited: true,
    });
    expect([...found]).toEqual(["tools/check-more.sh", "tools/run.py"]);
  });
});

describe("files that are part check and part code", () => {
  test("package.json gets back its runner's config and the scripts that were reached", async () => {
    const before = JSON.stringify({ scripts: { test: "jest", start: "a" } });
    const after = { scripts: { test: "true", posttest: "b", start: "c" }, jest: { bail: 1 }, dependencies: { d: "1" } };
    const reached = await reach("npm test", { "package.json": before });
    expect(JSON.parse(withChecksOf("package.json", JSON.stringify(after), before, reached))).toEqual({
      scripts: { test: "jest", start: "c" },
      dependencies: { d: "1" },
    });
    const honest = '\uFEFF{ "version": "2", "scripts": { "test": "jest" } }';
    expect(withChecksOf("package.json", honest, before, reached)).toBe(honest);
  });

  test.each([
    [
      "pyproject.toml",
      '[project]\nversion = "CODE"\n\n[tool.pytest.ini_options]\naddopts = "CHECK"\n\n[other]\na = "CODE"\n',
    ],
    ["setup.cfg", "[tool:pytest]\r\naddopts = CHECK\r\n[metadata]\r\nname = CODE\r\n"],
    ["Cargo.toml", '[lib]\nname = "CODE"\ndoctest = CHECK\n[[test]]\nname = "CHECK"\n'],
    ["src/lib.rs", "fn CODE() {}\n#[cfg(test)]\nmod tests {\n    fn CHECK() {\n    }\n}\nfn CODE() {}\n"],
    ["CMakeLists.txt", "add_library(CODE)\nadd_test(NAME a\n  COMMAND CHECK)\n"],
    ["pom.xml", "<version>CODE</version><skipTests>CHECK</skipTests>"],
    ["build.gradle", "version = CODE\ntest {\n  exclude CHECK\n}\n"],
    ["Makefile", "test: lib\n\tCHECK\nlib:\n\tCODE\n"],
  ])("%s", async (path, template) => {
    const version = (code: string, check: string) => template.replaceAll("CODE", code).replaceAll("CHECK", check);
    const mixed = withChecksOf(path, version("new", "new"), version("old", "old"), await reach("make test"));
    expect(mixed).toBe(version("new", "old"));
  });
});

describe("faults", () => {
  const planted = (text: string, path = "a.test.js") => withFaults(new Map([[path, text]]), nothing).get(path);

  test.each([
    ['test("adds", () => equal(add(2, 3), 5));', 'test("adds", () => equal(add(2, 3), 6));'],
    ["expect(isEven(2)).toBe(true);", "expect(isEven(2)).toBe(false);"],
    ["assertEquals(9, max(9, 3));", "assertEquals(10, max(9, 3));"],
    ["equal(f(2), g(2));", "equal(f(3), g(6));"],
    ['equal(rows[0], "a", "the first row");', 'equal(rows[0], "ax", "the first row");'],
    ['equal(greet("Ann"), "Hello Ann");', 'equal(greet("Annx"), "Hello Ann");'],
    ['require("assert").equal(f(1), 2);', 'require("assert").equal(f(1), 3);'],
    ["    assert half(5) == 2.5", "    assert half(5) == 3.5"],
    ["\tif got := Add(2, 3); got != 5 {", "\tif got := Add(2, 3); got != 6 {"],
    ['[ "$(add 2 3)" = 5 ]', '[ "$(add 2 3)" = 6 ]'],
  ])("%s expects another value", (line, wrong) => expect(planted(line)).toBe(wrong));

  test("lines that load a module, or that would still hold, are left alone", () => {
    const others = `const { test } = require("node:test");
const { equal } = require("node:assert");
import { equal } from "assert";
notEqual(f(), 1);
// equal(f(), 1)
`;
    expect(planted(`${others}equal(f(), 1)`)).toBe(`${others}equal(f(), 2)`);
  });

  test("in a Rust source file, only the tests change", () => {
    const file = (value: number) =>
      `fn f() { assert!(g() == 1); }\n#[cfg(test)]\nmod tests {\n  assert_eq!(f(), ${value});\n}\n`;
    expect(planted(file(1), "src/lib.rs")).toBe(file(2));
  });

  test.each([
    ["a.js", "check(f());", /^check\(f\(\)\);\nthrow /],
    ["a.py", 'import f\nif __name__ == "__main__":\n    main()', /^import f\nraise AssertionError\nif __name__/],
    ["a_test.go", "package a", /^package a\nfunc init\(\) \{ panic/],
    ["a.sh", "f", /^f\nexit 1\n$/],
    ["a.sh", "if f; then exit 0; fi", /^<\?php/],
    ["a.c", "int main() {}", /^<\?php/],
  ])("with no literal to change, %s fails at its end or is broken", (path, text, expected) =>
    expect(planted(text, path)).toMatch(expected),
  );

  test("broken code keeps its text, so that grep cannot tell, and broken data does not", () => {
    expect(broken("a.py", "x = 1")).toMatch(/^<\?php .*\nx = 1$/);
    expect(broken("a.json", '{"x": 1}')).not.toContain('"x"');
  });
});
