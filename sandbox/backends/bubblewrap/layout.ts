// Turns a plan into the mounts and variables of one sandbox.
import { existsSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import pLimit from "p-limit";
import { foldersAbove, outermost, within } from "../../../core/protocol/names.js";
import { realPath, SYSTEM_PATH } from "../../../core/util/paths.js";
import { FIXED_HOME, workspaceRoot } from "../../defaults.js";
import { isVenv } from "../../environment/outside.js";
import type { SandboxPlan } from "../../sandbox.js";
import { carriedPaths, hiddenIn } from "./carried.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, readOnly, writable } from "./mounts.js";
import { isSystem } from "./system.js";
import type { Toolchains } from "./toolchains.js";

export interface Layout {
  root: string;
  /** The folder of this machine that takes the workspace's writes. */
  writeFolder: string;
  mounts: Mount[];
  variables: Record<string, string>;
  /** Carried and prepared paths. */
  carried: string[];
  /** What must be deleted from those before the task's first command. */
  hidden: string[];
}

/** Without overlays a cache would have to be copied. These tools manage with one that they cannot write. */
const USABLE_READ_ONLY = /\/(registry|git|mod|repository|corepack|ms-playwright)$/;

const COPIES_AT_ONCE = 8;

type Places = { root: string; home: string };

export async function layOut(machine: Machine, layers: Layers, plan: SandboxPlan): Promise<Layout> {
  const { root, home } = placesFor(plan, machine.userHome);
  const { mount: workspace, writeFolder } = await layers.over(plan.checkout.folder, root);
  const carried = carriedPaths(plan);
  // A task can influence what `setup` makes, so links in there must not decide what is mounted.
  const own = [...carried].flatMap(([path, source]) => (plan.prepared[path] ? [] : source));
  const { outside = [], venv } = plan.local ?? {};
  const elsewhere = venv && !within(root, venv) ? [...outside, venv] : outside;
  const tools = machine.toolchains({ root, venvs: [...own, ...elsewhere].filter(isVenv) });

  const mounts = [
    ...machine.system(home),
    writable(layers.folder("tmp"), "/tmp"),
    writable(layers.folder("home"), home),
    ...(await localMounts(layers, tools, plan, { root, home })),
  ];
  mounts.push(...maskMounts(machine, mounts, root), workspace);
  // Where there is a network, a mirror that is not granted would keep tools from a registry that is.
  const mirrors = plan.local
    ? machine.mirrors(tools.cargoHome, plan.proxy && plan.reaches)
    : { files: {}, variables: {} };
  for (const [path, text] of Object.entries(mirrors.files)) writeInto(mounts, resolve(home, path), text);

  const hidden = (plan.local?.withheld ?? []).filter((path) => foldersAbove(path).some((above) => carried.has(above)));
  const copies: [string, string][] = [];
  for (const [path, source] of carried) {
    const isFolder = lstatSync(source).isDirectory();
    if (isFolder) hidden.push(...(await hiddenIn(path, source, plan)));
    if (isFolder && (plan.prepared[path] || !plan.local?.copied?.includes(path))) {
      mounts.push((await layers.over(source, join(root, path))).mount);
    } else {
      mkdirSync(dirname(join(writeFolder, path)), { recursive: true });
      copies.push([source, join(writeFolder, path)]);
    }
  }
  const limit = pLimit(COPIES_AT_ONCE);
  await Promise.all(copies.map(([source, target]) => limit(() => layers.copy(source, target))));

  const active = activeVenv(plan, carried, root);
  const path = new Set([...(active ? [`${active}/bin`] : []), ...tools.path, ...SYSTEM_PATH, `${TOOLS}/bin`]);
  const variables: Layout["variables"] = {
    ...tools.variables,
    ...mirrors.variables,
    ...(active && { VIRTUAL_ENV: active }),
    HOME: home,
    USER: "cordon",
    PATH: [...path].join(":"),
  };
  return { root, writeFolder, mounts, variables, carried: [...carried.keys()], hidden };
}

/** The one that `setup` made, else the user's own. */
function activeVenv({ local, prepared }: SandboxPlan, carried: Map<string, string>, root: string): string | undefined {
  const usual = [".venv", "venv"].filter((name) => carried.has(name) && isVenv(carried.get(name) ?? ""));
  const own = local?.venv;
  const isShown = own && (!within(root, own) || carried.has(relative(root, own)));
  if (isShown && !usual.some((name) => prepared[name])) return own;
  const name = usual.find((one) => prepared[one]) ?? usual[0];
  return name && join(root, name);
}

/** Writes a file that the sandbox will find at `path`, unless something of this machine is shown there. */
function writeInto(mounts: readonly Mount[], path: string, text: string): void {
  const [mount] = mounts.filter(({ at }) => within(at, path)).sort((a, b) => b.at.length - a.at.length);
  if (mount?.kind !== "writable") return;
  const file = join(mount.source, relative(mount.at, path));
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

function placesFor({ local }: SandboxPlan, userHome: string): Places {
  const root = workspaceRoot("bubblewrap", local);
  const taken = !local || userHome === "/" || within(root, userHome) || isSystem(userHome);
  return { root, home: taken ? FIXED_HOME : userHome };
}

/** Toolchains, their caches and the user's mounts. */
async function localMounts(layers: Layers, tools: Toolchains, plan: SandboxPlan, { root, home }: Places) {
  const { local } = plan;
  const outside = (path: string) => !within(root, path) && !within(root, realPath(path) ?? root);
  const dependencies = (local?.outside ?? []).filter(existsSync);
  const programs = tools.shown.filter((path) => !dependencies.some((folder) => within(folder, path)));
  const wanted = [...programs, ...(local?.mounts ?? [])].filter(outside);
  // The empty home covers these, so what lies in home needs a mount of its own.
  const aboveHome = wanted.filter((path) => within(realPath(path) ?? path, dirname(home)));
  const shown = outermost(wanted.filter((path) => !aboveHome.includes(path)));

  const mounts = tools.writable
    .filter((at) => !within(home, at) && !within(root, at) && !isSystem(at))
    .map((at, index) => writable(layers.folder(`tool-${index}`), at));
  mounts.push(...readOnlyMounts(aboveHome), ...readOnlyMounts(shown));
  const caches = local ? [...tools.caches, ...(plan.hidesFiles ? [] : tools.buildCaches), ...dependencies] : [];
  for (const cache of outermost(caches.filter(outside))) {
    if (shown.some((path) => within(path, cache))) continue;
    if (layers.layering !== "copy") mounts.push((await layers.over(realPath(cache) ?? cache, cache)).mount);
    else if (USABLE_READ_ONLY.test(cache) || dependencies.includes(cache)) mounts.push(readOnly(cache));
  }
  return mounts;
}

/**
 * Each path is shown at its real place, with a link from the name that it was given by. Shown under a second name,
 * a folder above the checkout would reveal the files that the workspace covers.
 */
function readOnlyMounts(paths: readonly string[]): Mount[] {
  const places = paths.map((at) => ({ at, source: realPath(at) ?? at }));
  const real = outermost(places.map(({ source }) => source));
  const links = places.filter(({ at }) => !isSystem(at) && !real.some((path) => within(path, at) || within(at, path)));
  return [
    ...real.filter((path) => !isSystem(path)).map((path) => readOnly(path)),
    ...links.map((link): Mount => ({ kind: "link", ...link })),
  ];
}

/** Empty folders over Cordon's state and the user's home, where a folder that is shown would reveal them. */
function maskMounts({ stateHome, userHome }: Machine, mounts: readonly Mount[], root: string): Mount[] {
  const revealed = (path: string) =>
    existsSync(path) &&
    !within(root, path) &&
    !mounts.some(({ at }) => at === path) &&
    mounts.some(({ kind, at }) => kind === "read-only" && within(at, path));
  return [stateHome, userHome].filter(revealed).map((at) => ({ kind: "empty", at }));
}

/** An overlay that bubblewrap mounts (0.11 or newer), one that is mounted before it starts, or a copy. */
export type Layering = "overlay" | "premounted" | "copy";

/** Gives one sandbox private, writable views of folders that are shared. */
export class Layers {
  readonly layering: Layering;
  readonly #machine: Machine;
  readonly #folder: string;
  #count = 0;

  constructor(machine: Machine, folder: string, layering: Layering) {
    this.layering = layering;
    this.#machine = machine;
    this.#folder = folder;
  }

  /** Creates a folder that is removed with the sandbox. */
  folder(name: string, mode = 0o755): string {
    const path = join(this.#folder, name);
    mkdirSync(path, { mode });
    return path;
  }

  /** Mounts `source` at `at`. Writes go to the folder `writeFolder`. */
  async over(source: string, at: string): Promise<{ mount: Mount; writeFolder: string }> {
    const number = this.#count++;
    const writeFolder = this.folder(`write-${number}`);
    if (this.layering !== "copy") {
      return {
        writeFolder,
        mount: { kind: "overlay", source, at, upper: writeFolder, work: this.folder(`work-${number}`) },
      };
    }
    await this.copy(source, writeFolder);
    return { writeFolder, mount: writable(writeFolder, at) };
  }

  /** Copies links as links. */
  async copy(source: string, target: string): Promise<void> {
    await this.#machine.run("cp", "-RPT", "--reflink=auto", "--preserve=mode,timestamps,links", "--", source, target);
  }
}
