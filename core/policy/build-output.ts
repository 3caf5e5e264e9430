// Keeps hidden files from coming back in what was built from them.

import { dirname } from "node:path";
import type { Local } from "../protocol/local.js";
import { mayReach } from "./glob.js";

export const COMPILED_MODULE = /\.(so(\.\d+)*|dylib|pyd|node|bundle)$/;

/** Build output may hold a copy of any hidden file. A compiled module is taken to be made from the sources beside it. */
export function withoutBuildOutput(local: Local, hide: readonly string[]): Local {
  const isSafe = (path: string) => COMPILED_MODULE.test(path) && !hide.some((glob) => mayReach(glob, dirname(path)));
  const unsafe = new Set(local.built?.filter((path) => !isSafe(path)));
  return { ...local, carried: local.carried.filter((path) => !unsafe.has(path)) };
}
