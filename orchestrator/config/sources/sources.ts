// Reads every settings file of a project, and merges them.

import type { McpServer } from "../../../core/protocol/config.js";
import type { Layer } from "../../../core/protocol/grant.js";
import { displayPath, findPath, findPaths, foldersUp } from "../files.js";
import { withMode } from "../permissions/rules.js";
import type { Located } from "../read/located.js";
import { type Scope, type Scopes, userFolders } from "../scope.js";
import { readClaude } from "./claude.js";
import { readCodex } from "./codex.js";
import { type CordonFile, readCordon } from "./cordon.js";
import { readOpenCode } from "./opencode.js";
import type { Source } from "./source.js";

export interface SettingsFiles {
  cordon?: CordonFile;
  /** In order of precedence, starting with `cordon`. */
  sources: Source[];
}

interface Folders {
  cordon: string;
  claude?: string;
  codex?: string;
  opencode: string[];
}

async function readSettingsFiles(scope: Scope, folders: Folders): Promise<SettingsFiles> {
  const cordon = await readCordon(scope, folders.cordon);
  const others = [
    ...readClaude(scope, folders.claude),
    ...readCodex(scope, folders.codex),
    ...readOpenCode(scope, folders.opencode),
  ];
  return { cordon, sources: cordon ? [cordon, ...others] : others };
}

/** Below the top, only Claude Code's settings are read. */
const TOP_ONLY = [
  ...["cordon.yaml", "cordon.yml", ".mcp.json", ".codex/config.toml", ".codex/hooks.json", ".codex/rules"],
  ...["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
];

function warnOfUnreadFiles(scope: Scope): void {
  const subfolders = foldersUp(scope).slice(0, -1);
  for (const path of subfolders.flatMap((folder) => findPaths(scope, folder, TOP_ONLY))) {
    const message = "It is read only at the repository's top, so nothing in it holds. Move it there.";
    scope.warn({ file: displayPath(scope, path), line: 1 }, message);
  }
}

export async function readAllSettings({
  repository,
  user,
}: Scopes): Promise<{ shared: SettingsFiles; own: SettingsFiles }> {
  const { root } = repository;
  const folders = userFolders(user.env);
  warnOfUnreadFiles(repository);
  const shared = await readSettingsFiles(repository, {
    cordon: root,
    claude: findPath(repository, root, ".claude"),
    codex: findPath(repository, root, ".codex"),
    opencode: [root, ...findPaths(repository, root, [".opencode"])],
  });
  return { shared, own: await readSettingsFiles(user, { ...folders, opencode: [folders.opencode] }) };
}

/** The mode comes from the file of highest precedence, except that a repository cannot lift the user's `permissionMode`. */
export function settingsLayers(scope: Scope, sources: Source[]): Layer[] {
  const isCordonKey = (mode: Located) => mode.name === "permissionMode";
  const modes = sources
    .flatMap(({ mode }) => (mode?.value ? [mode] : []))
    .filter((mode, at) => at === 0 || isCordonKey(mode));
  const planned = modes.find(({ value }) => value === "plan");
  if (planned && !isCordonKey(planned)) {
    scope.warn(
      planned,
      `${planned.name} makes every run read-only. To allow changes, set "permissionMode: default" in cordon.yaml.`,
    );
  }
  const unasked = modes.find(({ value }) => value === "dontAsk")?.value;
  return sources
    .map(({ file, limits, permissions = {} }) => withMode({ kind: "run", from: file, ...limits, permissions }, unasked))
    .map((layer) => withMode(layer, layer.from === planned?.file ? "plan" : undefined))
    .filter(({ write, hide, permissions = {} }) => write || hide?.length || Object.keys(permissions).length > 0);
}

/** Where names clash, the whole entry comes from the file of highest precedence. */
export function mergeServers(sources: Source[]): McpServer[] {
  const servers = sources.flatMap((source) => source.servers ?? []);
  return servers.filter((server) => servers.find(({ name }) => name === server.name) === server);
}

export const hooksOff = ({ sources }: SettingsFiles): boolean =>
  sources.find((source) => source.hooksOff !== undefined)?.hooksOff ?? false;
