import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";

const tsc = (...args) => spawnSync("node_modules/.bin/tsc", args, { encoding: "utf8" });

test("the built-in scripts and the example fit the types that editors get", () => {
  expect(tsc("--project", "tsconfig.types.json").stdout).toBe("");
  const files = [...readdirSync("workflows").map((name) => `workflows/${name}`), "examples/workflow/audit.js"];
  const flags = [
    "--ignoreConfig",
    "--noEmit",
    "--checkJs",
    "--strict",
    "false",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--target",
    "es2023",
  ];
  expect(tsc(...flags, ...files)).toMatchObject({ status: 0, stdout: "" });
});
