import { expect, test } from "vitest";
import { propose } from "../../orchestrator/config/propose.js";
import { project } from "./fixture.js";

const tested = { "package.json": { scripts: { test: "vitest" } } };

test.each([
  [{}, undefined, undefined, undefined],
  [{ ...tested, "package-lock.json": {}, ".nvmrc": "v22.1\n" }, "npm test", "node:22", "npm ci"],
  [{ ...tested, "pnpm-lock.yaml": "" }, "pnpm test", "node:24", "pnpm install --frozen-lockfile"],
  [
    { ...tested, "yarn.lock": "", ".yarnrc.yml": "" },
    "yarn test",
    "node:24",
    "GLOBAL_CACHE=false corepack yarn install --immutable",
  ],
  [{ "package.json": { scripts: { test: "echo no test specified" } } }, undefined, "node:24", "npm install"],
  [{ "package.json": "{ broken", Makefile: "test: all\n" }, "make test", "node:24", "npm install"],
  [
    { "pyproject.toml": "[tool.pytest]", "uv.lock": "", ".venv/x": "" },
    "uv run python -m pytest",
    "python:3",
    "uv sync",
  ],
  [{ "pyproject.toml": "pytest", "venv/x": "" }, "venv/bin/python -m pytest", "python:3", "pip install"],
  [
    { "pyproject.toml": "pytest", "poetry.lock": "", "package.json": {} },
    "poetry run python -m pytest",
    "python:3",
    "poetry install",
  ],
  [
    { "requirements.txt": "", "tests/a.py": "" },
    "python3 -m unittest discover -s tests",
    "python:3",
    "-r requirements.txt",
  ],
  [{ "setup.py": "", "tests/__init__.py": "" }, "python3 -m unittest discover -s tests -t .", "python:3", "-e ."],
  [{ "Cargo.toml": "[workspace]" }, "cargo test --offline --workspace", "rust:1", "cargo fetch"],
  [{ "go.mod": "go 1.24.1", "go.sum": "" }, "go test ./...", "golang:1.24", "go mod download"],
  [
    { "pyproject.toml": "pytest", "uv.lock": "", ".venv/pyvenv.cfg": "home = /usr/bin" },
    ".venv/bin/python -m pytest",
    "python:3",
    "uv sync",
  ],
  [{ "pom.xml": "", mvnw: "" }, "./mvnw -B test", "maven:3", undefined],
  [{ "build.gradle.kts": "" }, "gradle test --offline", "gradle:8", undefined],
  [
    { "CMakeLists.txt": "enable_testing()", Makefile: "test:\n" },
    "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure",
    undefined,
    undefined,
  ],
  [{ Rakefile: "", "test/a.rb": "" }, "rake test", "ruby:3", undefined],
  [{ Gemfile: "", "Gemfile.lock": "", ".rspec": "" }, "bundle exec rspec", "ruby:3", "bundle install"],
  [{ "composer.json": {}, "phpunit.xml.dist": "" }, "vendor/bin/phpunit", "composer:2", "composer install"],
  [{ ...tested, "bun.lock": "" }, "bun run test", "oven/bun:1", "bun install --frozen-lockfile"],
  [{ "dist.ini": "", "t/a.t": "" }, "prove -lr t", "perl:5", undefined],
  [
    { "meson.build": "", "builddir/build.ninja": "rules" },
    "(test -e builddir/build.ninja || meson setup builddir) && meson test -C builddir --print-errorlogs",
    undefined,
    undefined,
  ],
  [{ Makefile: "test := 1\ncheck:\n" }, "make check", undefined, undefined],
])("%j is verified with %s", async (files, verify, image, install) => {
  const repo = project(files);
  const local = propose(repo.root);
  expect([local.verify, local.image, local.setup?.run]).toEqual([
    verify,
    image,
    install && expect.stringContaining(install),
  ]);

  repo.write({ "cordon.yaml": local.text });
  expect(await repo.load()).toMatchObject({ verify, config: { image, setup: undefined }, warnings: [] });
  const docker = propose(repo.root, { docker: true });
  repo.write({ "cordon.yaml": docker.text });
  expect(await repo.load()).toMatchObject({ verify: docker.verify, config: { image, setup: docker.setup } });
});

test("setup's hosts are those that packages came from, without credentials", () => {
  const a = { resolved: "https://me:pw@packages.example/a.tgz", funding: { url: "https://gifts.example" } };
  const { root } = project({
    ...tested,
    "package-lock.json": { packages: { a } },
    ".npmrc": "registry=https://mirror.example:8443/",
  });
  expect(propose(root).setup.network).toEqual(["mirror.example:8443", "packages.example"]);
});

test("every commented setting is valid once it is turned on", async () => {
  const repo = project(tested);
  repo.write({ "cordon.yaml": propose(repo.root).text.replace(/^# (?= |[a-z]+:)/gm, "") });
  expect(await repo.load({ trust: true })).toMatchObject({
    model: "sonnet",
    granted: { env: ["DATABASE_URL"] },
    config: { setup: {} },
  });
});

test("from a package of a monorepo, it is that package's command", () => {
  const { root } = project({ ...tested, "pnpm-lock.yaml": "", "libs/a/package.json": tested["package.json"] });
  expect(propose(root, { folder: "libs/a/src" })).toMatchObject({
    verify: "cd libs/a && pnpm test",
    setup: { keys: ["libs/a/**/package.json", "pnpm-lock.yaml"] },
  });
  expect(propose(root, { folder: "libs" }).verify).toBe("pnpm test");
});
