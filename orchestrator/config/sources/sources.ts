// Every settings file of a project, and what they come to together.

import type { McpServer } from "../../../core/protocol/config.js";
import type { Layer } from "../../../core/protocol/grant.js";
import { find, findAll } from "../files.js";
import { withMode } from "../permissions/layer.js";
import type { Data } from "../read/data.js";
import { type Scope, type Scopes, userFolders } from "../scope.js";
import { readClaude } from "./claude.js";
import { readCodex } from "./codex.js";
import { type CordonFile, readCordon } from "./cordon.js";
import { readOpenCode } from "./opencode.js";
import type { Source } from "./source.js";

export interface Side {
  cordon?: CordonFile;
  /** Strongest first, starting with `cordon`. */
  sources: Source[];
}

interface Folders {
  cordon: string;
  claude?: string;
  codex?: string;
  opencode: string[];
}

async function readSide(scope: Scope, folders: Folders): Promise<Side> {
  const cordon = await readCordon(scope, folders.cordon);
  const others = [
    ...(await readClaude(scope, folders.claude)),
    ...(await readCodex(scope, folders.codex)),
    ...(await readOpenCode(scope, folders.opencode)),
  ];
  return { cordon, sources: cordon ? [cordon, ...others] : others };
}

export async function readSides({ repository, user }: Scopes): Promise<{ shared: Side; own: Side }> {
  const { root } = repository;
  const folders = userFolders(user.env);
  const shared = await readSide(repository, {
    cordon: root,
    claude: find(repository, root, ".claude"),
    codex: find(repository, root, ".codex"),
    opencode: [root, ...findAll(repository, root, [".opencode"])],
  });
  return { shared, own: await readSide(user, { ...folders, opencode: [folders.opencode] }) };
}

/** The strongest file that sets a mode sets it, except that a repository cannot lift the user's `permissionMode`. */
export function layersOf(scope: Scope, sources: Source[]): Layer[] {
  const isOurs = (mode: Data) => mode.name === "permissionMode";
  const modes = sources
    .flatMap(({ mode }) => (mode?.value ? [mode] : []))
    .filter((mode, at) => at === 0 || isOurs(mode));
  const planned = modes.find(({ value }) => value === "plan");
  if (planned && !isOurs(planned)) {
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

/** Where names clash, the strongest file's whole entry wins. */
export function serversOf(sources: Source[]): McpServer[] {
  const servers = sources.flatMap((source) => source.servers ?? []);
  return servers.filter((server) => servers.find(({ name }) => name === server.name) === server);
}

export const hooksOff = ({ sources }: Side): boolean =>
  sources.find((source) => source.hooksOff !== undefined)?.hooksOff ?? false;
