// Node 20 runs no TypeScript, so the benchmarks are bundled first.
import { build } from "esbuild";

const outfile = `${import.meta.dirname}/.built/main.js`;
await build({
  entryPoints: [`${import.meta.dirname}/main.ts`],
  outfile,
  bundle: true,
  format: "esm",
  platform: "node",
});
await import(outfile);
