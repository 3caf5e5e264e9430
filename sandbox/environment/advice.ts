import { covers } from "../../core/policy/glob.js";
import { formatList, oneLine } from "../../core/util/text.js";

const listsDependencies = covers([
  "**/{package.json,package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock}",
  "**/{pyproject.toml,requirements*.txt,uv.lock,poetry.lock,Pipfile,Pipfile.lock}",
  "**/{Cargo.toml,Cargo.lock,go.mod,go.sum,Gemfile,Gemfile.lock,composer.json,composer.lock}",
  "**/{pom.xml,build.gradle,build.gradle.kts}",
]);

/** Why a `verify` may have failed on these changed files, in a run that has no `setup`. */
export function missingSetupHint(changed: readonly string[]): string | undefined {
  const files = changed.filter(listsDependencies).map((path) => oneLine(path));
  if (files.length === 0) return undefined;
  return `${formatList(files, 3)} changed, but verify runs in a fresh sandbox that lacks whatever a task installed. Add \`setup\` to cordon.yaml so that new dependencies are installed there; \`cordon init\` proposes one.`;
}
