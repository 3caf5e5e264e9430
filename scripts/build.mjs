// Bundles the command, the library and the pool's threads. One bundle starts far sooner than a thousand modules.
// With --types it also emits the library's declarations, which a package needs and tests do not.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const entryPoints = {
  cordon: "src/cli/main.ts",
  index: "src/library/index.ts",
  host: "src/library/background.ts",
  "extension-thread": "src/worker/extensions/thread.ts",
};

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: Object.fromEntries(Object.entries(entryPoints).filter(([, file]) => existsSync(file))),
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  // These find files beside their own, or must be the one copy in the process.
  external: ["@vscode/ripgrep", "dockerode", "piscina", "esbuild", "@opentelemetry/*", "pg", "redis"],
  banner: {
    js: 'import { createRequire as __requireFrom } from "node:module"; const require = __requireFrom(import.meta.url);',
  },
  logLevel: "warning",
});
if (existsSync("dist/cordon.js")) chmodSync("dist/cordon.js", 0o755);
if (process.argv.includes("--types")) {
  const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));
  execFileSync(process.execPath, [tsc, "--project", "tsconfig.types.json"], { stdio: "inherit" });
}
