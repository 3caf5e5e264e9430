// An extension is bundled with its imports into one module, which is sent to the workers.
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { BuildFailure, Plugin } from "esbuild";
import type { Extension } from "../../core/protocol/config.js";
import { messageOf } from "../../core/util/errors.js";
import { displayPath } from "./files.js";
import type { Located } from "./read/located.js";
import { FileError, problemOf } from "./read/located.js";
import { isTrusted, type Scope } from "./scope.js";

const MAX_CHARACTERS = 16 * 1024 * 1024;

/** Bundled CommonJS packages call `require` for Node's own modules. */
const REQUIRE = `import { createRequire as __requireFrom } from "node:module";
const require = __requireFrom(process.execPath);\n`;

/** An extension may import `defineExtension` in a project that has not installed Cordon. */
const withoutCordon: Plugin = {
  name: "cordon",
  setup(build) {
    build.onResolve({ filter: /^cordon$/ }, ({ path }) => ({ path, namespace: "cordon" }));
    build.onLoad({ filter: /^/, namespace: "cordon" }, () => ({
      contents: "export const defineExtension = (extension) => extension;",
    }));
  },
};

async function bundle(scope: Scope, entry: Located, path: string): Promise<string> {
  const file = displayPath(scope, path);
  if (!existsSync(path)) throw entry.error(`The extension ${file} does not exist. Correct its path.`);
  const { build } = await import("esbuild");
  const { outputFiles } = await build({
    entryPoints: [path],
    absWorkingDir: scope.isUser ? dirname(path) : scope.root,
    bundle: true,
    write: false,
    format: "esm",
    platform: "node",
    target: "node20",
    logLevel: "silent",
    plugins: [withoutCordon],
  }).catch((error: Partial<BuildFailure>) => {
    const { text = messageOf(error), location } = error.errors?.[0] ?? {};
    throw new FileError(location ?? entry, `The extension ${file} does not build: ${text}. Correct or remove it.`);
  });
  const source = outputFiles[0]?.text ?? "";
  if (source.length > MAX_CHARACTERS) throw entry.error(`${file} is over 16 MB with its imports. Import less.`);
  return source.includes("__require") ? REQUIRE + source.replace(/^#!.*/, "") : source;
}

/** Bundling runs none of its code. Trust is tied to the bundle, so it ends when any imported file changes. */
export async function readExtension(scope: Scope, entry: Located, path: string): Promise<Extension[]> {
  const file = displayPath(scope, path);
  const what = `the extension ${file}, which runs outside the sandbox`;
  const wanted = scope.isUser || scope.trust.all;
  const source =
    !wanted && scope.trust.trustsNothing
      ? undefined
      : await bundle(scope, entry, path).catch((error) => {
          // An extension that fails to build cannot be the version that was trusted.
          if (wanted) throw error;
          problemOf(error);
          return undefined;
        });
  return isTrusted(scope, entry, what, source) && source !== undefined ? [{ file, source }] : [];
}
