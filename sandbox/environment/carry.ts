// Chooses the ignored files that tasks get from the user's checkout: dependencies, generated files and build output.
// It runs before the first request, so it goes by git's list of ignored paths and reads a bounded part of any folder.

import { existsSync, lstatSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { COMPILED_MODULE } from "../../core/policy/build-output.js";
import { covers, mayReach, stemOf } from "../../core/policy/glob.js";
import type { Local } from "../../core/protocol/local.js";
import { foldersAbove, outermost } from "../../core/protocol/names.js";
import { attempt, isFolder, namesIn, realPath } from "../../core/util/paths.js";
import { formatList, oneLine } from "../../core/util/text.js";

export interface CarrySettings {
  /** Names of folders, in place of those that would be found. */
  carry?: readonly string[];
  /** Globs, from the checkout's top. */
  include: readonly string[];
  /** Whether the proof is on. Without it, nothing would notice a check that tests an old build. */
  proof: boolean;
}

export interface Carried extends Required<Pick<Local, "carried" | "included" | "built" | "copied" | "withheld">> {
  /** When carried build output last changed. Absent if there is none. */
  builtAt?: number;
  warnings: string[];
}

const DEPENDENCY_NAMES = ["node_modules", ".venv", "venv", "vendor"];
const isDependency = covers([...DEPENDENCY_NAMES, "bower_components", ".yarn/{cache,unplugged}"].map(anywhere));
const BUILD_NAME = /^(target|_?build|dist|out|lib|esm|cjs)$/;

/** Folders whose names say too little, by the file that must lie beside them. */
const BESIDE = {
  dependency: { "mix.exs": /^deps$/ },
  build: {
    "package.json": /^(dist|build|out|lib|esm|cjs)$/,
    "mix.exs": /^_build$/,
    "dune-project": /^_build$/,
    Makefile: /^build$/,
  },
};
/** Folders of any name, by a file in them. */
const MARKERS = { dependency: ["pyvenv.cfg", "conda-meta"], build: ["CMakeCache.txt", "build.ninja"] };

const GENERATED = [
  /^\.pnp\.(c?js|loader\.mjs|data\.json)$|^install-state\.gz$/,
  /^(_version|__version__|version|_scm_version)\.py$|\.egg-info$/,
  /^(Cargo|Gemfile|composer|poetry|uv|pdm|Pipfile|yarn|bun|mix|pubspec)\.lock$/,
  /^(package-lock\.json|pnpm-lock\.yaml|bun\.lockb|go\.sum|go\.work|go\.work\.sum)$/,
];
const CODE = /\.([cm]?js|[cm]?ts|py|rb|php|class|jar|wasm|beam|[oach]|go|rs)$/;
const SECRET = /^\.env($|\.)|^\.(npmrc|netrc|pypirc)$|^id_(rsa|ecdsa|ed25519)$|^(credentials|secrets?)\.(json|ya?ml)$/;

/** How much is read of one folder of build output, and how much of all such folders is copied for each sandbox. */
const MOST = { entries: 3000, bytes: 64e6 };

function anywhere(name: string): string {
  return `**/${name}`;
}

export const isCodeOrBinary = (path: string): boolean => CODE.test(path) || COMPILED_MODULE.test(path);

/** Git's list with no final slashes. A folder that ignores itself, as a virtual environment does, stands for its files. */
export function ignoredPaths(listed: readonly string[]): string[] {
  return outermost(listed.map((path) => path.replace(/\/(\.gitignore)?$/, ""))).sort();
}

/** `listed` is git's list of ignored paths, in which folders end with a slash. */
export function findCarried(top: string, listed: readonly string[], settings: CarrySettings): Carried {
  const { carry, include, proof } = settings;
  const folders = ignoredPaths(listed.filter((path) => /\/(\.gitignore)?$/.test(path)));
  const ignored = ignoredPaths(listed);
  const kinds = new Map(folders.map((path) => [path, kindOf(top, path)]));
  const ofKind = (kind: string) => (carry ? [] : folders.filter((path) => kinds.get(path) === kind));
  const named = carry ? folders.filter(covers(carry.map(anywhere))) : [];
  const files = carry?.length === 0 ? [] : ignored.filter((path) => !kinds.has(path) || path.endsWith(".egg-info"));
  const generated = files.filter((path) => GENERATED.some((pattern) => pattern.test(basename(path))));
  const modules = files.filter((path) => COMPILED_MODULE.test(path));
  const matches = include.map((glob) => matching(top, ignored, glob));
  const included = outermost(matches.flat().filter((path) => isPlain(top, path))).sort();

  const asked = new Set([...named, ...included]);
  const isAsked = (path: string) => [path, ...foldersAbove(path)].some((one) => asked.has(one));
  const found = [...ofKind("build").filter((path) => proof || basename(path) === "target"), ...modules];
  const candidates = [...[...asked].filter((path) => kinds.get(path) !== "dependency"), ...found];
  const builds = surveyBuilds(top, outermost(candidates).sort(), isAsked, (path) => kinds.get(path) === "build");
  const carried = outermost([...ofKind("dependency"), ...generated, ...asked, ...builds.paths]).sort();
  return {
    carried: carried.filter((path) => isPlain(top, path)),
    included,
    built: builds.paths.filter((path) => !isAsked(path)),
    copied: builds.copied,
    withheld: builds.secrets.filter((path) => !covers(include)(path)),
    builtAt: builds.changedAt,
    warnings: [...includeWarnings(top, include, matches), ...(carry ? carryWarnings(carry, ignored, kinds) : [])],
  };
}

/** A link could lead anywhere on this machine. */
const isPlain = (top: string, path: string): boolean => realPath(join(top, path)) === join(realPath(top) ?? top, path);

function kindOf(top: string, path: string): "dependency" | "build" | undefined {
  const name = basename(path);
  if (isDependency(path)) return "dependency";
  if (name === "__pycache__") return undefined;
  if (path.split("/").includes("target")) return "build";
  return (["dependency", "build"] as const).find(
    (kind) =>
      MARKERS[kind].some((marker) => existsSync(join(top, path, marker))) ||
      Object.entries(BESIDE[kind]).some(([file, names]) => names.test(name) && existsSync(join(top, path, "..", file))),
  );
}

/** What a glob matches at or in the ignored paths. One that starts with a wildcard does not search ignored folders. */
function matching(top: string, ignored: string[], glob: string): string[] {
  const searches = stemOf(glob).length > 0;
  const isCovered = covers([glob]);
  const search = (path: string): string[] => {
    if (isCovered(path)) return [path];
    if (!searches || !mayReach(glob, path) || !isPlain(top, path)) return [];
    return namesIn(join(top, path)).flatMap((name) => search(`${path}/${name}`));
  };
  return ignored.flatMap(search);
}

/** Small build folders are copied. A large one comes, as a mount, only if it was asked for or a build tool keeps it. */
function surveyBuilds(top: string, paths: string[], isAsked: (path: string) => boolean, isKnown: typeof isAsked) {
  const builds = { paths: [] as string[], copied: [] as string[], secrets: [] as string[] };
  const room = { ...MOST };
  let changedAt: number | undefined;
  for (const path of paths.filter((one) => isPlain(top, one))) {
    const folder = isFolder(join(top, path));
    const isIncremental =
      path.split("/").includes("target") || MARKERS.build.some((marker) => existsSync(join(top, path, marker)));
    const comesAnyway = isAsked(path) || isIncremental || !folder;
    const { whole, entries, bytes, ...found } = survey(top, path, comesAnyway ? MOST.entries : room.entries);
    if (!(found.hasCode || isKnown(path) || BUILD_NAME.test(basename(path)))) continue;
    if (folder && whole && entries <= room.entries && bytes <= room.bytes) {
      builds.copied.push(path);
      room.entries -= entries;
      room.bytes -= bytes;
    } else if (!comesAnyway) continue;
    builds.paths.push(path);
    builds.secrets.push(...found.secrets);
    changedAt = Math.max(changedAt ?? 0, found.changedAt);
  }
  return { ...builds, changedAt };
}

/** Reads breadth first. Past `most` entries it goes on only through the folders of the top two levels, for their times. */
function survey(top: string, start: string, most: number) {
  const found = { whole: true, entries: 0, bytes: 0, changedAt: 0, hasCode: false, secrets: [] as string[] };
  const queue = [{ path: start, depth: 0 }];
  for (const { path, depth } of queue) {
    const stats = attempt(() => lstatSync(join(top, path)));
    found.changedAt = Math.max(found.changedAt, stats?.mtimeMs ?? 0);
    found.bytes += stats?.size ?? 0;
    if (!stats?.isDirectory()) {
      found.hasCode ||= isCodeOrBinary(path) || Boolean(stats?.isFile() && stats.mode & 0o100);
      continue;
    }
    if (!found.whole && depth >= 2) continue;
    const entries = attempt(() => readdirSync(join(top, path), { withFileTypes: true }));
    found.entries += entries?.length ?? 0;
    found.whole &&= entries !== undefined && found.entries <= most;
    for (const entry of entries ?? []) {
      if (SECRET.test(entry.name)) found.secrets.push(`${path}/${entry.name}`);
      else if (found.whole || entry.isDirectory()) queue.push({ path: `${path}/${entry.name}`, depth: depth + 1 });
    }
  }
  // What was not read may be code.
  return { ...found, hasCode: found.hasCode || !found.whole };
}

function includeWarnings(top: string, include: readonly string[], matches: string[][]): string[] {
  return include.flatMap((glob, index) => {
    const found = matches[index] ?? [];
    const setting = `"${oneLine(glob)}" in sandbox.include`;
    if (found.length === 0)
      return `${setting} matches nothing that git ignores here, so it adds nothing. Globs start at the repository's root.`;
    const links = found.filter((path) => !isPlain(top, path)).map((path) => oneLine(path));
    return links.length > 0
      ? `${setting} leaves out ${formatList(links, 3)}, since a link is never followed. Put a copy in its place.`
      : [];
  });
}

function carryWarnings(carry: readonly string[], ignored: string[], kinds: Map<string, string | undefined>): string[] {
  const folders = [...kinds.keys()];
  const warnings = carry.flatMap((name) => {
    if (DEPENDENCY_NAMES.includes(name) || folders.some(covers([anywhere(name)]))) return [];
    const file = ignored.find((path) => basename(path) === name);
    const cure = file ? ` It takes only folders. Write sandbox: { include: [${JSON.stringify(file)}] }` : "";
    return `sandbox.carry names ${oneLine(name)}, which is no ignored folder here, so it adds nothing.${cure}`;
  });
  const dependencies = folders.filter((path) => kinds.get(path) === "dependency");
  if (carry.length === 0 || dependencies.length === 0 || dependencies.some(covers(carry.map(anywhere))))
    return warnings;
  const lacking = formatList([...new Set(dependencies.map((path) => oneLine(basename(path))))], 3);
  return [
    ...warnings,
    `sandbox.carry replaces the usual folders, so tasks lack ${lacking}. To add to them, use sandbox.include.`,
  ];
}
