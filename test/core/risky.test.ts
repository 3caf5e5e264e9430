import { expect, test } from "vitest";
import { runsOnHostLater } from "../../core/policy/risky.js";

test.each([
  ["CI workflow", [".github/workflows/ci.yml", ".gitlab-ci.yml", "services/api/Jenkinsfile", ".GitHub/Workflows/a"]],
  ["git hook manager", [".husky/pre-commit", ".pre-commit-config.yaml", "lefthook.yml", "lefthook-local.yml"]],
  ["git config", [".gitmodules", "lib/.gitattributes"]],
  ["agent config", ["cordon.yaml", "agents/fixer.md", ".claude/settings.json", "pkg/AGENTS.md", ".mcp.json"]],
  ["editor tasks", [".vscode/tasks.json", "app.code-workspace"]],
  ["dev container", [".devcontainer/Dockerfile", ".devcontainer.json"]],
  ["shell start-up file", [".envrc", "mise.toml", ".mise.local.toml"]],
  ["package manager config", [".npmrc", ".cargo/config.toml"]],
  [undefined, ["src/ci.ts", "README.md", "src/agents/pool.ts", ".github/CODEOWNERS", ".gitignore"]],
])("%s", (kind, paths) => {
  for (const path of paths) expect(runsOnHostLater(path), path).toBe(kind);
});
