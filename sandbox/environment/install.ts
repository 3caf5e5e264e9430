// In a project with no `setup`: how a check gets the packages that a change has added.

import { posix } from "node:path";
import { covers, literalGlob } from "../../core/policy/glob.js";
import { inFolder } from "../../core/policy/narrow.js";
import type { Change } from "../../core/protocol/checkpoint.js";
import type { Setup } from "../../core/protocol/config.js";
import { foldersAbove } from "../../core/protocol/names.js";
import type { Run } from "../../core/protocol/run.js";
import { formatList, oneLine } from "../../core/util/text.js";

/** Tools that are not listed, such as Cargo and Go, download what they lack as they build. */
const BY_LOCK_FILE = new Map([
  ["package-lock.json", "npm ci"],
  ["npm-shrinkwrap.json", "npm ci"],
  ["pnpm-lock.yaml", "pnpm install --frozen-lockfile"],
  // Plug'n'Play runs packages from Yarn's cache, and one in the home folder would end with the install's sandbox.
  ["yarn.lock", "YARN_ENABLE_GLOBAL_CACHE=false yarn install --frozen-lockfile"],
  ["bun.lock", "bun install --frozen-lockfile"],
  ["uv.lock", "uv sync --frozen"],
  ["poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"],
  ["composer.lock", "composer install --no-interaction"],
]);

/** An install may also build the project. That build would be stale after the next edit, so only packages are kept. */
export const isInstalled = covers(["**/{node_modules,.venv,vendor,.yarn,.pnp.*}"]);

const listsDependencies = covers([
  "**/{package.json,package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock}",
  "**/{pyproject.toml,requirements*.txt,uv.lock,poetry.lock,Pipfile,Pipfile.lock}",
  "**/{Cargo.toml,Cargo.lock,go.mod,go.sum,Gemfile,Gemfile.lock,composer.json,composer.lock}",
  "**/{pom.xml,build.gradle,build.gradle.kts}",
]);

/** The project's own lock files among some changes. One in any other folder is likely to be a test's fixture. */
export function changedLockFiles({ root, local }: Run, changes: readonly Change[]): string[] {
  const started = root.folder ? [...foldersAbove(root.folder), root.folder] : [];
  const projects = new Set([".", ...started, ...(local?.carried.map((path) => posix.dirname(path)) ?? [])]);
  const paths = changes.flatMap(({ path, after }) => (after ? path : []));
  return paths.filter((path) => BY_LOCK_FILE.has(posix.basename(path)) && projects.has(posix.dirname(path)));
}

/** The `setup` that installs what these lock files name. */
export function installFrom(lockFiles: string[], network: string[]): Setup {
  const commands = lockFiles.map((path) => {
    const command = BY_LOCK_FILE.get(posix.basename(path)) ?? "";
    return path.includes("/") ? `(${inFolder(posix.dirname(path), command)})` : command;
  });
  const manifests = "**/{package.json,pyproject.toml,composer.json}";
  return { run: commands.join(" && "), keys: [...lockFiles.map(literalGlob), manifests], network };
}

/** Why a `verify` may have failed on these changes, in a run that has no `setup`. */
export function missingSetupHint(run: Run, changes: readonly Change[]): string | undefined {
  const files = changes.flatMap(({ path }) => (listsDependencies(path) ? oneLine(path) : []));
  if (files.length === 0 || changedLockFiles(run, changes).length > 0) return undefined;
  return `${formatList(files, 3)} changed, but verify runs in a fresh sandbox that lacks whatever a task installed. Add \`setup\` to cordon.yaml so that new dependencies are installed there, then resume the run; \`cordon init\` proposes one.`;
}
