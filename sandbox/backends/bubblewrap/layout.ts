// Turns a plan into the mounts and variables of one sandbox.
import { existsSync, lstatSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { outermost, within } from "../../../core/protocol/names.js";
import { FIXED_HOME, workspaceRoot } from "../../defaults.js";
import type { SandboxPlan } from "../../sandbox.js";
import { carriedPaths, hiddenIn } from "./carried.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, readOnly, writable } from "./mounts.js";
import { realPath, SYSTEM_PATH } from "./paths.js";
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

type Places = { root: string; home: string };

export async function layOut(machine: Machine, layers: Layers, plan: SandboxPlan): Promise<Layout> {
  const { root, home } = placesFor(plan, machine.userHome);
  const { mount: workspace, writeFolder } = await layers.over(plan.checkout.folder, root);
  const carried = carriedPaths(plan);
  const venvName = [".venv", "venv"].find((name) => carried.has(name)) ?? ".venv";
  const venv = carried.get(venvName);
  // A task can influence what `setup` makes, so links in there must not decide what is mounted.
  const python = venv && !plan.prepared[venvName] ? join(venv, "bin/python") : undefined;
  const tools = machine.toolchains({ root, python });

  const mounts = [
    ...machine.system(home),
    writable(layers.folder("tmp"), "/tmp"),
    writable(layers.folder("home"), home),
    ...(await localMounts(layers, tools, plan, { root, home })),
  ];
  mounts.push(...maskMounts(machine, mounts, root), workspace);
  const hidden: string[][] = [];
  for (const [path, source] of carried) {
    if (lstatSync(source).isDirectory()) {
      mounts.push((await layers.over(source, join(root, path))).mount);
      hidden.push(await hiddenIn(path, source, plan));
    } else {
      mkdirSync(dirname(join(writeFolder, path)), { recursive: true });
      await layers.copy(source, join(writeFolder, path));
    }
  }

  const active = venv && existsSync(join(venv, "pyvenv.cfg")) ? join(root, venvName) : undefined;
  const path = new Set([...(active ? [`${active}/bin`] : []), ...tools.path, ...SYSTEM_PATH, `${TOOLS}/bin`]);
  const variables: Layout["variables"] = { ...tools.variables, HOME: home, USER: "cordon", PATH: [...path].join(":") };
  if (active) variables.VIRTUAL_ENV = active;
  return { root, writeFolder, mounts, variables, carried: [...carried.keys()], hidden: hidden.flat() };
}

function placesFor({ local }: SandboxPlan, userHome: string): Places {
  const root = workspaceRoot("bubblewrap", local);
  const taken = !local || userHome === "/" || within(root, userHome) || isSystem(userHome);
  return { root, home: taken ? FIXED_HOME : userHome };
}

/** Toolchains, their caches and the user's mounts. */
async function localMounts(layers: Layers, tools: Toolchains, { local }: SandboxPlan, { root, home }: Places) {
  const outside = (path: string) => !within(root, path) && !within(root, realPath(path) ?? root);
  const wanted = [...tools.shown, ...(local?.mounts ?? [])].filter(outside);
  // The empty home covers these, so what lies in home needs a mount of its own.
  const aboveHome = wanted.filter((path) => within(realPath(path) ?? path, dirname(home)));
  const shown = outermost(wanted.filter((path) => !aboveHome.includes(path)));

  const mounts = tools.writable
    .filter((at) => !within(home, at) && !within(root, at) && !isSystem(at))
    .map((at, index) => writable(layers.folder(`tool-${index}`), at));
  mounts.push(...readOnlyMounts(aboveHome), ...readOnlyMounts(shown));
  for (const cache of local ? tools.caches.filter(outside) : []) {
    if (shown.some((path) => within(path, cache))) continue;
    if (layers.layering !== "copy") mounts.push((await layers.over(realPath(cache) ?? cache, cache)).mount);
    else if (USABLE_READ_ONLY.test(cache)) mounts.push(readOnly(cache));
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
  copy(source: string, target: string): Promise<void> {
    return this.#machine.run("cp", "-RPT", "--reflink=auto", "--preserve=mode,timestamps,links", "--", source, target);
  }
}
