// Bundles the command, the library, the pool's threads and the dashboard's page. One bundle starts far sooner than a
// thousand modules.
// With --types it also emits the library's declarations, which a package needs and tests do not.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";

const telemetry = ["core", "exporter-*", "resources", "sdk-trace"].map((name) => `@opentelemetry/${name}`);
/** These are large and seldom used, so they load from node_modules when a model needs them. */
const clouds = [
  ...["bedrock", "vertex", "foundry"].map((name) => `@anthropic-ai/${name}-sdk`),
  ...["@aws-sdk/credential-providers", "@azure/identity", "google-auth-library"],
];
const forNode = { bundle: true, format: "esm", platform: "node", target: "node20", logLevel: "warning" };
const inChunks = {
  ...forNode,
  splitting: true,
  mainFields: ["module", "main"],
  // These find files beside their own, or must be the one copy in the process.
  external: [
    "@vscode/ripgrep",
    "dockerode",
    "piscina",
    "esbuild",
    "unpdf",
    "@jitl/quickjs-*",
    "pg",
    "redis",
    ...telemetry,
    ...clouds,
  ],
  plugins: ["bullmq", "@earendil-works/pi-tui"].map(onlyWhatIsUsedOf),
};

/** For a package that does nothing on import but does not say so. */
function onlyWhatIsUsedOf(name) {
  const setup = (builder) =>
    builder.onResolve({ filter: /^\./ }, async ({ path, importer, resolveDir, kind, pluginData }) => {
      if (pluginData || !importer.includes(`/node_modules/${name}/`)) return undefined;
      return { ...(await builder.resolve(path, { importer, resolveDir, kind, pluginData: true })), sideEffects: false };
    });
  return { name, setup };
}

/** The command's chunks become CommonJS, the only kind whose compiled code Node 20 can keep. See interfaces/cli/load.ts. */
async function buildCommand() {
  const { outputFiles } = await build({
    ...inChunks,
    entryPoints: ["interfaces/cli/main.ts"],
    outdir: "dist/command",
    entryNames: "cordon-[hash]",
    outExtension: { ".js": ".cjs" },
    write: false,
  });
  mkdirSync("dist/command", { recursive: true });
  const asCommonJs = {
    format: "cjs",
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "bundleUrl" },
    minifyWhitespace: true,
    lineLimit: 200,
  };
  await Promise.all(
    outputFiles.map(async ({ path, text }) => writeFileSync(path, (await transform(text, asCommonJs)).code)),
  );
  const entry = outputFiles.map(({ path }) => basename(path)).find((name) => name.startsWith("cordon-"));
  const contents = `#!/usr/bin/env node\nimport { run } from "./interfaces/cli/load.ts"; run("command/${entry}");`;
  await build({ ...forNode, stdin: { contents, resolveDir: "." }, outfile: "dist/cordon.js" });
  chmodSync("dist/cordon.js", 0o755);
}

rmSync("dist", { recursive: true, force: true });
await build({
  ...inChunks,
  entryPoints: {
    index: "interfaces/api/index.ts",
    host: "interfaces/api/background.ts",
    "extension-thread": "worker/tools/extensions/thread.ts",
    "workflow-thread": "worker/engines/workflow/thread.ts",
    "document-reader": "worker/tools/files/document-reader.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  banner: {
    js: 'import { createRequire as __requireFrom } from "node:module"; const require = __requireFrom(import.meta.url);',
  },
});
await build({
  entryPoints: { page: "interfaces/dashboard/page/main.tsx" },
  outdir: "dist/dashboard",
  bundle: true,
  minify: true,
  target: ["chrome123", "firefox120", "safari17.5"],
  banner: { js: "/*! Holds Preact: MIT licence, copyright (c) 2015-present Jason Miller. */" },
  logLevel: "warning",
});
await buildCommand();
if (process.argv.includes("--types")) {
  const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));
  execFileSync(process.execPath, [tsc, "--project", "tsconfig.types.json"], { stdio: "inherit" });
}
