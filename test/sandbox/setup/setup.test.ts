import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, expect, it } from "vitest";
import { openBackend } from "../../../sandbox/backends/registry.js";
import { Extractor } from "../../../sandbox/shell/export.js";
import { world } from "../../support/world.js";
import { setupCases } from "./cases.js";

describe("setup on bubblewrap", () => setupCases((options) => openBackend("bubblewrap", options)));

it("unpacks nothing outside its folder, whatever an archive says", async () => {
  const w = await world();
  const into = join(w.root, "into");
  mkdirSync(into);
  const folder = new Extractor(into);
  const add = (name: string, type = "file", linkname = "") =>
    folder.add({ name, type, linkname, mode: 0o644, mtime: new Date() }, Readable.from([Buffer.from("x")]));

  await add("./out", "symlink", w.home);
  await add("./dangling", "symlink", join(w.home, "new"));
  for (const name of ["../home/a", "a/../../home/a", join(w.home, "a"), "./out/a", "./out/b/c", "./dangling"]) {
    await expect(add(name), name).rejects.toThrow();
  }
  await expect(add("./hard", "link", "../repo/README.md")).rejects.toThrow();
  await add("./hard", "link", "./out");
  expect([readdirSync(w.home), readdirSync(into)]).toEqual([[], ["dangling", "out"]]);
});
