// What checks leave beside the source. Many projects never list it in a `.gitignore`, and in a task it would land on
// the branch, conflict between siblings, and make every receipt under a `write` limit stale.
import { covers } from "../policy/glob.js";

const FOLDERS = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"];
const FILES = [".coverage", ".eslintcache"];

/** As ignore rules. They go first, so that any rule of the user's outranks them. */
export const LITTER_RULES = [...FOLDERS.map((name) => `${name}/`), ...FILES].map((rule) => `${rule}\n`).join("");

export const isLitter = covers([...FOLDERS, ...FILES].map((name) => `**/${name}`));
