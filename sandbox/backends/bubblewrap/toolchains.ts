// Which folders make the programs on the user's PATH work. Only parts known to hold programs or downloads are named,
// so the settings and credentials that lie beside them are never shown.

import { existsSync, readdirSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { within } from "../../../core/protocol/names.js";
import { attempt, isFolder, namesIn, readText, realPath } from "../../../core/util/paths.js";
import { type Env, userHome } from "../../../core/util/places.js";
import { isProgram, searchPath } from "../../../core/util/programs.js";
import { isSystem } from "./system.js";

export interface Toolchains {
  /** The user's PATH, without what cannot be shown. */
  path: string[];
  /** Files and folders to show read-only. */
  shown: string[];
  /** Download caches, to show copy-on-write. */
  caches: string[];
  /** Caches of what was compiled from the user's own projects. */
  buildCaches: string[];
  cargoHome: string;
  /** Folders in which tools keep locks and new downloads. */
  writable: string[];
  variables: Record<string, string>;
}

/** A version manager, known by a folder that it puts on the PATH. The pattern's group is its root. */
type Manager = { folder: RegExp; variable: string; parts: string };

const ENV_PARTS = "bin shims libexec plugins versions version";
const MANAGERS: Manager[] = [
  { folder: /^(.*\/\.?pyenv)\/(bin|shims)$/, variable: "PYENV_ROOT", parts: `${ENV_PARTS} pyenv.d` },
  { folder: /^(.*\/\.?rbenv)\/(bin|shims)$/, variable: "RBENV_ROOT", parts: `${ENV_PARTS} rbenv.d` },
  { folder: /^(.*\/\.?nodenv)\/(bin|shims)$/, variable: "NODENV_ROOT", parts: `${ENV_PARTS} nodenv.d` },
  { folder: /^(.*\/\.?goenv)\/(bin|shims)$/, variable: "GOENV_ROOT", parts: ENV_PARTS },
  { folder: /^(.*\/\.?asdf)\/(bin|shims)$/, variable: "ASDF_DATA_DIR", parts: "bin shims lib plugins installs" },
  { folder: /^(.*\/mise)\/(shims|installs\/.*)$/, variable: "MISE_DATA_DIR", parts: "shims plugins installs" },
  { folder: /^(.*\/\.volta)\/bin$/, variable: "VOLTA_HOME", parts: "bin tools layout.v3 layout.v4" },
  { folder: /^(.*\/\.?nvm)\/versions\/.*$/, variable: "NVM_DIR", parts: "versions alias nvm.sh nvm-exec" },
  { folder: /^(.*\/\.?cargo)\/bin$/, variable: "CARGO_HOME", parts: "bin" },
  { folder: /^(.*\/pnpm)(\/bin)?$/, variable: "PNPM_HOME", parts: "global nodejs .tools" },
];

/** What an installation keeps beside its `bin`. `share` is left out of `~/.local`, where it holds keyrings. */
const BESIDE_BIN = ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
/** Installations that keep more, by a file that identifies them: a JDK, Go, conda, Homebrew, Maven. */
const LARGER = {
  "lib/modules": "conf jmods release",
  "pkg/tool": "api src pkg misc go.env VERSION",
  "conda-meta": "conda-meta ssl x86_64-conda-linux-gnu aarch64-conda-linux-gnu",
  Cellar: "Cellar opt",
  "bin/m2.conf": "boot conf/logging",
};

const CACHES = {
  home: ".npm/_cacache .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .yarn/berry/cache .bun/install/cache go/pkg/mod .nuget/packages",
  cache: "pip uv yarn pnpm node/corepack node-gyp deno ms-playwright pypoetry/artifacts composer/files",
  data: "pnpm/store",
  variables: ["GOMODCACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR"],
};
const BUILD_CACHES = { cache: "go-build ccache sccache zig", variables: ["GOCACHE", "CCACHE_DIR", "SCCACHE_DIR"] };

/** Installed gems lie in these parts of a gem folder. `credentials` may lie beside them. */
const GEM_PARTS = "bin gems specifications extensions bundler ruby";
/** Where Bundler's gems are, and which groups it leaves out. Its other settings may be credentials. */
const BUNDLER_SETTING = /^(BUNDLE_(?:PATH|WITH|WITHOUT|DEPLOYMENT)): *"?([^"\r\n]*)/gm;
const PASSED_ON = `JAVA_HOME GOROOT PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN CONDA_PREFIX GEM_HOME GEM_PATH
  BUNDLE_PATH BUNDLE_WITH BUNDLE_WITHOUT`.split(/\s+/);

const WRITTEN_TO = ["CARGO_HOME", "RUSTUP_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"];

const SECRET_NAME = /^\.|credential|secret|token|^id_|\.(env|pem|key)$/i;

const under = (root: string, parts: string): string[] => parts.split(" ").map((part) => join(root, part));

export interface Project {
  /** The workspace's path. PATH folders in it are skipped, or a repository could use links to widen its own sandbox. */
  root: string;
  /** Its virtual environments, whose Pythons may be on no PATH. */
  venvs: string[];
}

export function findToolchains(env: Env, project: Project): Toolchains {
  const home = realPath(userHome(env)) ?? userHome(env);
  const shown = new Set<string>();
  const variables: Record<string, string> = {};
  const tooWide = (folder: string) => /^\/([^/]*|home\/[^/]*)$/.test(folder) || within(realPath(folder) ?? "/", home);

  const visited = new Set<string>();
  function showPrograms(folder: string): void {
    if (visited.has(folder) || tooWide(folder) || within(project.root, realPath(folder) ?? folder)) return;
    visited.add(folder);
    if (!isSystem(folder)) for (const path of [...programsIn(folder), ...installationOf(folder)]) shown.add(path);
    for (const manager of MANAGERS) {
      const root = manager.folder.exec(folder)?.[1];
      if (!root) continue;
      variables[manager.variable] ??= root;
      for (const part of under(root, manager.parts)) shown.add(part);
    }
    // The distribution's links stay among its own folders, and there are thousands of them.
    if (isSystem(folder) && !folder.startsWith("/usr/local/")) return;
    for (const entry of attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
      if (entry.isSymbolicLink()) follow(join(folder, entry.name));
    }
  }

  function installationOf(folder: string): string[] {
    const prefix = dirname(folder);
    if (!/^s?bin$/.test(basename(folder)) || tooWide(prefix)) return [];
    const more = Object.entries(LARGER).flatMap(([sign, parts]) => (existsSync(join(prefix, sign)) ? parts : []));
    const parts = BESIDE_BIN.filter((part) => part !== "share" || basename(prefix) !== ".local");
    return under(prefix, [...parts, ...more].join(" "));
  }

  function follow(link: string): void {
    if (!isProgram(link)) return;
    const target = attempt(() => resolve(realPath(dirname(link)) ?? "/", readlinkSync(link)));
    if (!target || isSystem(target) || within(project.root, target)) return;
    const packages = /^.*?\/node_modules(?=\/)/.exec(target)?.[0];
    if (packages) shown.add(packages);
    else if (/^s?bin$/.test(basename(dirname(target)))) showPrograms(dirname(target));
    else shown.add(target);
  }

  const path = [...new Set(searchPath(env).map((folder) => resolve(folder)))].filter(isFolder);
  for (const folder of path) showPrograms(folder);
  for (const venv of project.venvs) {
    showPrograms(join(venv, "bin"));
    for (const link of linksFrom(join(venv, "bin/python"))) follow(link);
    const base = /^home *= *(\/.*\/bin)\s*$/m.exec(readText(join(venv, "pyvenv.cfg")))?.[1];
    if (base) showPrograms(base);
  }

  const data = env.XDG_DATA_HOME || join(home, ".local/share");
  const cache = env.XDG_CACHE_HOME || join(home, ".cache");
  if (env.XDG_DATA_HOME) variables.XDG_DATA_HOME = data;
  if (env.XDG_CACHE_HOME) variables.XDG_CACHE_HOME = cache;
  for (const part of [join(data, "uv/python"), join(home, ".tool-versions")]) shown.add(part);
  const caches = [...under(home, CACHES.home), ...under(cache, CACHES.cache), ...under(data, CACHES.data)];
  const movedCaches = (names: string[]) =>
    names.flatMap((name) => {
      const folder = env[name];
      if (!folder?.startsWith("/") || tooWide(folder) || !isFolder(folder)) return [];
      variables[name] = folder;
      return folder;
    });
  caches.push(...movedCaches(CACHES.variables));
  const buildCaches = [...under(cache, BUILD_CACHES.cache), ...movedCaches(BUILD_CACHES.variables)];

  const gemPaths = [env.GEM_HOME, env.GEM_PATH, env.BUNDLE_PATH].flatMap((list) => list?.split(":") ?? []);
  for (const gems of [join(home, ".gem"), join(data, "gem"), ...gemPaths.filter((at) => at.startsWith("/"))]) {
    for (const part of under(gems, GEM_PARTS)) shown.add(part);
  }
  shown.add("/var/lib/gems");
  for (const folder of [home, project.root]) {
    for (const [, name = "", value = ""] of readText(join(folder, ".bundle/config")).matchAll(BUNDLER_SETTING))
      variables[name] = value;
  }
  for (const name of namesIn(join(home, ".local/lib")))
    if (name.startsWith("python")) shown.add(join(home, ".local/lib", name));

  const cargo = env.CARGO_HOME || variables.CARGO_HOME || join(home, ".cargo");
  const rustup = [env.RUSTUP_HOME, ...under(dirname(cargo), ".rustup rustup")].find((at) => at && isFolder(at));
  if (rustup) {
    variables.RUSTUP_HOME = rustup;
    for (const part of under(rustup, "toolchains settings.toml")) shown.add(part);
  }
  if (isFolder(cargo) && !isSystem(cargo)) variables.CARGO_HOME = cargo;
  else delete variables.CARGO_HOME;
  caches.push(...under(cargo, "registry git"));

  for (const name of PASSED_ON) {
    if (env[name]) variables[name] = env[name];
  }
  if (env.JAVA_HOME) showPrograms(join(env.JAVA_HOME, "bin"));
  return {
    path: path.filter((folder) => isSystem(folder) || !tooWide(folder)),
    shown: [...shown].filter((file) => existsSync(file) && !isSystem(file)),
    caches: caches.filter(isFolder),
    buildCaches: buildCaches.filter(isFolder),
    cargoHome: cargo,
    writable: WRITTEN_TO.flatMap((name) => variables[name] ?? []),
    variables,
  };
}

/** A path and each link after it, on the way to a program. */
function linksFrom(path: string): string[] {
  const target = isProgram(path) && attempt(() => resolve(realPath(dirname(path)) ?? "/", readlinkSync(path)));
  return target ? [path, ...linksFrom(target)] : [];
}

/** The folder, or if something in it looks private, the rest of what it holds. */
function programsIn(folder: string): string[] {
  const names = namesIn(folder);
  const open = names.filter((name) => !SECRET_NAME.test(name) || isProgram(join(folder, name)));
  return open.length === names.length ? [folder] : open.map((name) => join(folder, name));
}
