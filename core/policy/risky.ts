import { covers } from "./glob.js";

const KINDS: Record<string, string[]> = {
  "CI workflow": [
    ".github/{workflows,actions}",
    ".{gitea,forgejo}/workflows",
    ".{ci,circleci,buildkite,woodpecker,gitlab/ci}",
    "{.gitlab-ci,.travis,.drone,.woodpecker,.cirrus,.appveyor,appveyor}.{yml,yaml}",
    "{azure-pipelines,bitbucket-pipelines,cloudbuild,buildspec}.{yml,yaml}",
    "jenkinsfile",
  ],
  "git hook manager": [
    ".{husky,githooks,lefthook}",
    "{.huskyrc,.lintstagedrc,lint-staged.config.,.simple-git-hooks}*",
    "{.pre-commit-config,.overcommit}.{yml,yaml}",
    "{lefthook,.lefthook}{,-local}.{yml,yaml,toml,json}",
  ],
  "git config": [".{gitmodules,gitconfig,gitattributes,lfsconfig}"],
  "agent config": [
    ".{cordon,claude,claude-plugin,codex,opencode,agents,cursor,gemini}",
    "{cordon.yaml,cordon.yml,.mcp.json,opencode.json,opencode.jsonc,.cursorrules}",
    "{agents,agents.override,claude,claude.local,gemini,skill}.md",
    "agents/**/*.md",
    ".github/copilot-instructions.md",
  ],
  "editor tasks": [".{vscode,idea,zed,run}", "*.code-workspace", "{.exrc,.nvim.lua,.dir-locals.el}"],
  "dev container": [".devcontainer{,.json}", ".gitpod.yml"],
  "shell start-up file": [
    ".{envrc,profile,bashrc,bash_profile,zshrc,zshenv,zprofile,ripgreprc}",
    "{mise,.mise}{,.local}.toml",
  ],
  "package manager config": [".{npmrc,yarnrc,yarnrc.yml,pnpmfile.cjs}", ".yarn/{plugins,releases}", ".cargo/config*"],
};

const MATCHERS = Object.entries(KINDS).map(([kind, globs]) => ({
  kind,
  matches: covers(globs.map((glob) => `**/${glob}`)),
}));

/** The kind of file, if a tool outside any sandbox will run or obey this path without being asked to. */
export function runsOnHostLater(path: string): string | undefined {
  // macOS and Windows open a name in any letter case.
  const folded = path.toLowerCase();
  return MATCHERS.find(({ matches }) => matches(folded))?.kind;
}
