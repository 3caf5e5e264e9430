// Loads the bundle's chunks, and caches V8's compiled code beside each. Compiling is otherwise much of a short run's
// CPU time. Only someone who could change the chunks can change the cache. In a read-only folder there is no cache.
import type { Script } from "node:vm";

// An `import` of a built-in module would run all its lazy getters, and load the modules behind them.
const fs = process.getBuiltinModule("node:fs");
const path = process.getBuiltinModule("node:path");
const vm = process.getBuiltinModule("node:vm");
const requireOutside = process.getBuiltinModule("node:module").createRequire(import.meta.url);

/** V8 discards the code of functions that have not run for a while, so a long command saves early. */
const SAVE_AFTER_MS = 10_000;

const modules = new Map<string, { exports: unknown }>();
const unsaved = new Map<string, Script>();

/** `entry` is relative to the bundle's folder. */
export function run(entry: string): void {
  setTimeout(save, SAVE_AFTER_MS).unref();
  // A command that failed has compiled little of what the next will need.
  process.once("exit", (code) => code === 0 && save());
  load(path.join(import.meta.dirname, entry));
}

function load(file: string): unknown {
  const known = modules.get(file);
  if (known) return known.exports;
  const module = { exports: {} };
  modules.set(file, module);

  // A chunk's name holds the hash of its content, and V8 rejects what another version made.
  const cache = `${file}.${process.version}-${process.arch}.cache`;
  const cachedData = fs.existsSync(cache) ? attempt(() => fs.readFileSync(cache)) : undefined;
  const source = `(function (module, require, bundleUrl) {${fs.readFileSync(file, "utf8")}\n})`;
  const script = new vm.Script(source, { filename: file, cachedData });
  if (!cachedData || script.cachedDataRejected) unsaved.set(cache, script);

  const require = (name: string) => (name.startsWith("./") ? load(path.join(file, "..", name)) : requireOutside(name));
  script.runInThisContext()(module, require, import.meta.url);
  return module.exports;
}

function save(): void {
  for (const [cache, script] of unsaved) {
    const draft = `${cache}.${process.pid}`;
    attempt(() => {
      fs.accessSync(path.dirname(cache), fs.constants.W_OK);
      fs.writeFileSync(draft, script.createCachedData(), { flush: true, mode: 0o644 });
      fs.renameSync(draft, cache);
    });
  }
  unsaved.clear();
}

/** The cache only saves time, so no trouble with it is an error. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
