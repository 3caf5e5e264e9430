// What a file is to a proof, by its path. Pure.

import { posix } from "node:path";
import { covers } from "../../core/policy/glob.js";
import type { Change } from "../../core/protocol/checkpoint.js";

/** Globs that hold at any depth. */
const anywhere = (...globs: string[]) => covers(globs.map((glob) => `**/${glob}`));

/** Tests, fixtures and golden files, by each ecosystem's conventions. */
export const isTestFile = anywhere(
  "{test,tests,Test,Tests,spec,specs,e2e,cypress,testdata,test_data,testsuite,fixtures,golden,expected,snapshots}/*",
  "{__tests__,__test__,__snapshots__,__mocks__,__fixtures__,*.Tests,integrationTest,androidTest}/*",
  "{*.test,*.test-d,*.tests,*.spec,*_test,*_tests,*-test,*_spec,*_unittest,test_*,test-*,test,tests}.*",
  "{*Test,*Tests,*IT}.{java,kt,scala,groovy,cs,php,swift}",
  "*.{snap,golden,bats,t,expected}",
  "{expected,expected[-_]*,*[-_.]expected,*.approved}.*",
);

/** The config of test runners, linters, type checkers and package managers. */
export const isCheckConfig = anywhere(
  "{jest,vitest,vite,ava,playwright,cypress}.{config,workspace,setup}.*",
  "{.mocharc*,.nycrc*,.c8rc*,.taprc,karma.conf.*,setupTests.*,bunfig.toml,.npmrc,.yarnrc*,.pnpmfile.cjs}",
  "{.eslintrc*,.eslintignore,eslint.config.*,xo.config.*,biome.json*,.prettierignore,tsconfig*.json}",
  "{conftest.py,noxfile.py,sitecustomize.py,usercustomize.py,pytest.ini,.pytest.ini,pytest.toml,tox.ini,.coveragerc}",
  "{ruff.toml,.ruff.toml,.flake8,.pylintrc,mypy.ini,.mypy.ini,pyrightconfig.json}",
  "{.cargo/config*,.config/nextest.toml,clippy.toml,.golangci.*,.mvn,CTestCustom.cmake,phpunit.xml*,.rspec,.rubocop.yml}",
);

export const isConventionalCheck = (path: string): boolean => isTestFile(path) || isCheckConfig(path);

const extensions = (list: string) => {
  const known = new Set(list.split(" "));
  return (path: string) => known.has(posix.extname(path).slice(1).toLowerCase());
};

const hasProseExtension = extensions(
  "md markdown mdx txt text rst adoc asciidoc org tex pdf png jpg jpeg gif webp avif svg ico bmp",
);
const isTextManifest = anywhere(
  "{CMakeLists,*requirements*,*constraints*,conanfile,runtime}.txt",
  "requirements/*.txt",
);
/** Names without an extension that a tool reads or runs. Any other, such as LICENSE, is plain text. */
const isBareConfig = anywhere(
  "{[A-Z]*file,makefile,justfile,BUILD,WORKSPACE,PKGBUILD,configure,.*}",
  "{bin,script,scripts,debian,etc}/*",
);
const isInert = anywhere(".{gitignore,gitkeep,mailmap,editorconfig}");

/** Whether a change is to prose or a picture, which no command could check. */
export function isProse({ path, after }: Pick<Change, "path" | "after">): boolean {
  if (isInert(path)) return true;
  if (posix.extname(path)) return hasProseExtension(path) && !isTextManifest(path);
  return after?.mode !== "100755" && !isBareConfig(path);
}

/** Files in a programming language, as opposed to data and config. */
export const isCode = extensions(
  "js jsx mjs cjs ts tsx mts cts vue svelte py pyx rb php pl pm lua tcl sh bash zsh go rs c h cc cpp cxx hpp hh m mm " +
    "java kt scala groovy clj cs fs swift dart ex exs erl hs ml r jl zig nim",
);
