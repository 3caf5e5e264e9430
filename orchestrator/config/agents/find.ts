// Where agents are kept, and which place beats which.
import { packagePath } from "../../../core/util/places.js";
import { findAll, foldersUp, walk } from "../files.js";
import { quiet, type Scope, type Scopes, userFolders } from "../scope.js";
import { codexAgent } from "./codex.js";
import type { Definition } from "./definition.js";
import { markdownAgents } from "./markdown.js";

type Folders = Record<"cordon" | "claude" | "opencode" | "codex", string[]>;

const OPENCODE_FOLDERS = ["agents", "agent", "modes", "mode"];

function definitionsIn(scope: Scope, folders: Folders, entries: Definition[]): Definition[] {
  const under = (parents: string[], names = ["agents"]) => parents.flatMap((parent) => findAll(scope, parent, names));
  const mine = entries.filter((entry) => entry.scope.own === scope.own);
  const tomls = under(folders.codex).flatMap((folder) => walk(scope, folder, /\.toml$/i));
  return [
    ...under(folders.cordon).flatMap((folder) => markdownAgents(scope, folder, scope.own ? "claude" : "shared")),
    ...under(folders.claude).flatMap((folder) => markdownAgents(scope, folder, "claude")),
    ...under(folders.opencode, OPENCODE_FOLDERS).flatMap((folder) => markdownAgents(scope, folder, "opencode")),
    ...mine,
    ...tomls.map((path) => codexAgent(scope, path)).filter(({ file }) => !mine.some((entry) => entry.file === file)),
  ].map((definition) => ({ ...definition, scope }));
}

/** Strongest first. `entries` are the agents that settings files define. */
export function findAgents({ repository, user }: Scopes, entries: Definition[]): Definition[] {
  const near = (name: string) => foldersUp(repository).flatMap((folder) => findAll(repository, folder, [name]));
  const inRepository = {
    cordon: [repository.root],
    claude: near(".claude"),
    opencode: near(".opencode"),
    codex: near(".codex"),
  };
  const { cordon, claude, opencode, codex } = userFolders(user.env);
  return [
    ...definitionsIn(quiet(repository), inRepository, entries),
    ...definitionsIn(
      quiet(user),
      { cordon: [cordon], claude: [claude], opencode: [opencode], codex: [codex] },
      entries,
    ),
    ...markdownAgents(quiet(user), packagePath("agents"), "claude"),
  ];
}
