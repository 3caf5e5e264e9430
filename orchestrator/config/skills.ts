// Skills and command files.

import { realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Skill } from "../../core/protocol/config.js";
import { clip } from "../../core/util/text.js";
import { firstLineOf } from "./agents/fields.js";
import { isDocumentation } from "./agents/formats.js";
import { findPaths, findUpwards, openFile, relativeWithin, walk } from "./files.js";
import { readFrontmatter } from "./read/frontmatter.js";
import { orProblem } from "./read/located.js";
import { Anything, Flag, looseMap, TextList, TrimmedText } from "./read/validate.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";

const MAX_DESCRIPTION = 1536;

const text = TrimmedText.optional().catch(undefined);

const Fields = looseMap({
  name: text,
  description: text,
  when_to_use: text,
  arguments: TextList.catch([]),
  "disable-model-invocation": Flag.optional(),
  "user-invocable": Flag.optional(),
  agent: text,
  hooks: Anything,
  "disallowed-tools": Anything,
  "allowed-tools": Anything,
  "argument-hint": Anything,
  model: Anything,
});

interface Found {
  scope: Scope;
  /** The folder that was searched. */
  folder: string;
  path: string;
  name: string;
  /** Codex's and OpenCode's commands count arguments from 1, and are only for people. */
  kind: "skill" | "command" | "prompt";
}

function skillsIn(scope: Scope, folder: string): Found[] {
  const paths = walk(scope, folder, /^skill\.md$/i, { leaves: true });
  return paths.map((path) => ({ scope, folder, path, name: basename(dirname(path)), kind: "skill" }));
}

function commandsIn(scope: Scope, folder: string, kind: Found["kind"]): Found[] {
  const paths = walk(scope, folder, /\.md$/i).filter((path) => !isDocumentation(path));
  const nameOf = (path: string) => (relativeWithin(folder, path) ?? path).slice(0, -".md".length).replaceAll("/", ":");
  return paths.map((path) => ({ scope, folder, path, name: nameOf(path), kind }));
}

/** In order of precedence. As in Claude Code, a skill overrides a command, and the user's overrides the repository's. */
function findSkills({ repository, user }: Scopes): Found[] {
  const { cordon, claude, agents, codex, opencode } = userFolders(user.env);
  const own = (folders: string[], names: string[]) =>
    folders.flatMap((folder) => findPaths(user, folder, names)).map((folder) => [user, folder] as const);
  const shared = (paths: string[]) => findUpwards(repository, paths).map((folder) => [repository, folder] as const);
  const skills = [
    ...own([cordon, claude, agents, codex, opencode], ["skills", "skill"]),
    ...shared([".claude/skills", ".agents/skills", ".codex/skills", ".opencode/skills", ".opencode/skill"]),
  ];
  const commands = [...own([cordon, claude], ["commands"]), ...shared([".claude/commands"])];
  const prompts = [
    ...own([codex], ["prompts"]),
    ...own([opencode], ["commands", "command"]),
    ...shared([".opencode/commands", ".opencode/command"]),
  ];
  return [
    ...skills.flatMap(([scope, folder]) => skillsIn(scope, folder)),
    ...commands.flatMap(([scope, folder]) => commandsIn(scope, folder, "command")),
    ...prompts.flatMap(([scope, folder]) => commandsIn(scope, folder, "prompt")),
  ];
}

function readSkill({ scope, path, name, kind }: Found): Skill | undefined {
  const opened = openFile(scope, path);
  if (!opened) return undefined;
  const { data, body } = readFrontmatter(opened, Fields);
  for (const key of ["hooks", "disallowed-tools"] as const) {
    if (data.value[key]) scope.warn(data.at(key), `A skill's "${key}" has no effect in Cordon. Move it to an agent.`);
  }
  const { description, when_to_use: when, agent } = data.value;
  return {
    name,
    description: clip([description || firstLineOf(body), when].filter(Boolean).join(" "), MAX_DESCRIPTION),
    // The resolved path, so that a link cannot get around `hide`.
    file: scope.isUser ? opened.file : opened.real,
    body,
    arguments: data.value.arguments.flatMap((names) => names.split(/\s+/)),
    firstArgument: kind === "prompt" ? 1 : 0,
    modelInvocable: kind !== "prompt" && !data.value["disable-model-invocation"],
    userInvocable: data.value["user-invocable"] ?? true,
    agent,
  };
}

/** Where a sandbox finds the files of a skill from outside the repository. A link's target must be mounted itself. */
function mounted({ scope, folder, path }: Found): { file: string; mount: string } {
  const real = realpathSync.native(dirname(path));
  const linked = !scope.isUser || relativeWithin(realpathSync.native(folder), real) === undefined;
  return linked ? { file: join(real, basename(path)), mount: real } : { file: path, mount: folder };
}

export function readSkills(scopes: Scopes): { skills: Skill[]; mounts: string[] } {
  const skills = new Map<string, Skill>();
  const mounts = new Set<string>();
  for (const found of findSkills(scopes)) {
    const name = found.name.replace(/[\s\p{C}]+/gu, "-");
    if (skills.has(name.toLowerCase())) continue;
    const skill = orProblem(() => readSkill({ ...found, name }));
    if (!skill) continue;
    if ("severity" in skill) {
      found.scope.warn(skill, `${skill.message} The ${found.kind} is left out.`);
      continue;
    }
    const outside = found.kind === "skill" && isAbsolute(skill.file) ? mounted(found) : undefined;
    if (outside && relativeWithin(found.scope.root, outside.mount) === undefined) mounts.add(outside.mount);
    skills.set(name.toLowerCase(), { ...skill, file: outside?.file ?? skill.file });
  }
  return { skills: [...skills.values()], mounts: [...mounts] };
}
