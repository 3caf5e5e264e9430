// Node 20 runs no TypeScript, so the benchmarks are bundled first.
import { build } from "esbuild";

const outfile = `${import.meta.dirname}/.built/main.js`;
await build({
  entryPoints: [`${import.meta.dirname}/main.ts`],
  outfile,
  bundle: true,
  format: "esm",
  platform: "node",
  // The Redis client is CommonJS, and requires Node's own modules.
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
});
await import(outfile);
