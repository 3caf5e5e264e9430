// Turns a plan into the mounts and variables of one sandbox.
import { existsSync, lstatSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { FIXED_HOME, FIXED_ROOT } from "../defaults.js";
import type { SandboxPlan } from "../sandbox.js";
import { carriedPaths, hiddenIn } from "./carried.js";
import type { Layers } from "./layers.js";
import { type Machine, TOOLS } from "./machine.js";
import { type Mount, outermost, readOnly, writable } from "./mounts.js";
import { realPath, SYSTEM_PATH, within } from "./paths.js";
import { isSystem } from "./system.js";

export interface Layout {
  root: string;
  /** The folder of this machine that takes the workspace's writes. */
  own: string;
  mounts: Mount[];
  variables: Record<string, string>;
  /** Carried and prepared paths. */
  carried: string[];
  /** What must be deleted from those before the task's first command. */
  hidden: string[];
}

/** Without overlays a cache would have to be copied. These tools manage with one that they cannot write. */
const USABLE_READ_ONLY = /\/(registry|git|mod|repository|corepack|ms-playwright)$/;

export async function layOut(machine: Machine, layers: Layers, plan: SandboxPlan): Promise<Layout> {
  const { host } = plan;
  const root = host?.checkout ?? FIXED_ROOT;
  const ownHome = host && machine.userHome !== "/" && !within(root, machine.userHome) && !isSystem(machine.userHome);
  const home = ownHome ? machine.userHome : FIXED_HOME;
  const { mount: workspace, own } = await layers.over(plan.checkout.folder, root);
  const mounts = [...machine.system(home), writable(layers.folder("tmp"), "/tmp")];
  mounts.push(writable(layers.folder("home"), home));

  const carried = carriedPaths(plan);
  const hidden: string[] = [];
  for (const [path, source] of carried) {
    if (lstatSync(source).isDirectory()) {
      mounts.push((await layers.over(source, join(root, path))).mount);
      hidden.push(...(await hiddenIn(path, source, plan)));
    } else {
      mkdirSync(dirname(join(own, path)), { recursive: true });
      await layers.copy(source, join(own, path));
    }
  }

  const venv = carried.get(".venv");
  // A task had a hand in what `setup` made, so its links choose nothing.
  const tools = machine.toolchains(venv && !plan.prepared[".venv"] ? [join(venv, "bin/python")] : []);
  const outside = (path: string) => !within(root, path) && !within(root, realPath(path) ?? root);
  const shown = outermost([...tools.shown, ...(host?.mounts ?? [])].filter(outside));
  for (const [index, at] of tools.writable.entries()) {
    if (!within(home, at) && !within(root, at) && !isSystem(at))
      mounts.push(writable(layers.folder(`tool-${index}`), at));
  }
  mounts.push(...showing(shown));
  for (const cache of host ? tools.caches.filter(outside) : []) {
    if (shown.some((path) => within(path, cache))) continue;
    if (layers.layering !== "copy") mounts.push((await layers.over(realPath(cache) ?? cache, cache)).mount);
    else if (USABLE_READ_ONLY.test(cache)) mounts.push(readOnly(cache));
  }
  mounts.push(...veils(machine, mounts, root), workspace);

  const active = venv && existsSync(join(venv, "pyvenv.cfg")) ? join(root, ".venv") : undefined;
  const path = [...(active ? [`${active}/bin`] : []), ...tools.path, ...SYSTEM_PATH, `${TOOLS}/bin`];
  const variables = { ...tools.variables, HOME: home, USER: "cordon", PATH: [...new Set(path)].join(":") };
  return {
    root,
    own,
    mounts,
    variables: { ...variables, ...(active && { VIRTUAL_ENV: active }) },
    carried: [...carried.keys()],
    hidden,
  };
}

/**
 * Each path is shown at its real place, with a link from the name that it was given by. Shown under a second name,
 * a folder above the checkout would reveal the files that the workspace covers.
 */
function showing(paths: readonly string[]): Mount[] {
  const places = paths.map((at) => ({ at, source: realPath(at) ?? at }));
  const real = outermost(places.map(({ source }) => source));
  const links = places.filter(({ at }) => !isSystem(at) && !real.some((path) => within(path, at) || within(at, path)));
  return [
    ...real.filter((path) => !isSystem(path)).map((path) => readOnly(path)),
    ...links.map((link): Mount => ({ kind: "link", ...link })),
  ];
}

/** Empty folders over Cordon's state and the user's home, where a folder that is shown would reveal them. */
function veils({ stateHome, userHome }: Machine, mounts: readonly Mount[], root: string): Mount[] {
  const revealed = (path: string) =>
    existsSync(path) &&
    !within(root, path) &&
    !mounts.some(({ at }) => at === path) &&
    mounts.some(({ kind, at }) => kind === "read-only" && within(at, path));
  return [stateHome, userHome].filter(revealed).map((at) => ({ kind: "empty", at }));
}
