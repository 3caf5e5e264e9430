// Bundles the command, the library, the pool's threads and the dashboard's page. One bundle starts far sooner than a
// thousand modules.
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
await build({
  entryPoints: { page: "src/orchestrator/dashboard/page/main.tsx" },
  outdir: "dist/dashboard",
  bundle: true,
  minify: true,
  target: ["chrome123", "firefox120", "safari17.5"],
  banner: { js: "/*! Holds Preact: MIT licence, copyright (c) 2015-present Jason Miller. */" },
  logLevel: "warning",
});
if (existsSync("dist/cordon.js")) chmodSync("dist/cordon.js", 0o755);
if (process.argv.includes("--types")) {
  const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));
  execFileSync(process.execPath, [tsc, "--project", "tsconfig.types.json"], { stdio: "inherit" });
}
