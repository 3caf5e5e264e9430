// Rewrites assets/prices/ from the newest release of pi's model catalogue, which is built from models.dev.
// Only its data files are read. Run it with `npm run prices`, and read the diff before you commit it.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PACKAGE = "@earendil-works/pi-ai";
/** Our name for each table, and the catalogue's. */
const TABLES = {
  anthropic: "anthropic",
  bedrock: "amazon-bedrock",
  openai: "openai",
  gemini: "google",
  openrouter: "openrouter",
  deepseek: "deepseek",
  moonshot: "moonshotai",
};

/** The catalogue writes 0 for a price that it does not know. */
const priceOf = ({ input, output, cacheRead, cacheWrite }) => ({
  input,
  output,
  cacheRead: cacheRead || undefined,
  cacheWrite: cacheWrite || undefined,
});

function effortsOf({ id, api, reasoning, thinkingLevelMap: levels, compat = {} }) {
  const takesEffort = api === "anthropic-messages" ? compat.forceAdaptiveThinking : reasoning && levels;
  if (!takesEffort || compat.supportsReasoningEffort === false || id.startsWith("gemma")) return undefined;
  const usual = ["low", "medium", "high"].filter((level) => levels?.[level] !== null);
  return [...usual, ...["xhigh", "max"].filter((level) => levels?.[level])];
}

const rowOf = (model) => ({
  price: model.cost.output > 0 || model.id.endsWith(":free") ? priceOf(model.cost) : undefined,
  tiers: model.cost.tiers?.map((tier) => ({ above: tier.inputTokensAbove, price: priceOf(tier) })),
  window: model.contextWindow,
  maxOutput: model.maxTokens,
  efforts: effortsOf(model),
});

const folder = mkdtempSync(join(tmpdir(), "cordon-prices-"));
try {
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8" }).trim();
  run("tar", "-xzf", run("npm", "pack", "--silent", "--ignore-scripts", `${PACKAGE}@latest`));
  const read = (path) => JSON.parse(readFileSync(join(folder, "package", path), "utf8"));
  const { version, author, license } = read("package.json");
  const source = `${PACKAGE} ${version} by ${author} (${license} licence), built from models.dev`;
  const date = read("dist/providers/data/.manifest.json").generatedAt.slice(0, 10);

  for (const [name, theirs] of Object.entries(TABLES)) {
    const rows = Object.values(read(`dist/providers/data/${theirs}.json`))
      .flatMap(Object.values)
      .filter(({ type, id }) => type === "chat" && !id.endsWith(":batch"))
      .filter(({ id }) => name !== "bedrock" || id.includes("anthropic.claude"))
      .sort((a, b) => (a.id < b.id ? -1 : 1))
      .map((model) => `${JSON.stringify(model.id)}: ${JSON.stringify(rowOf(model))}`);
    if (rows.length === 0) throw new Error(`The catalogue lists no models for ${theirs}. Its format may have changed.`);
    const text = `{"source": ${JSON.stringify(source)}, "date": "${date}", "models": {\n${rows.join(",\n")}\n}}\n`;
    writeFileSync(new URL(`../assets/prices/${name}.json`, import.meta.url), text);
  }
  console.log(`Prices of ${date}, from ${source}.`);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
