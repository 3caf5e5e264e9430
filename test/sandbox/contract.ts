// What every backend must do, however it does it.
import { describe } from "vitest";
import { changes } from "./contract/changes.js";
import { commands } from "./contract/commands.js";
import { diskLimit } from "./contract/disk-limit.js";
import { files } from "./contract/files.js";
import { walls } from "./contract/walls.js";
import { writeLimits } from "./contract/write-limits.js";
import { type MakeBackend, useSite } from "./fixture.js";

export function sandboxContract(name: string, makeBackend: MakeBackend): void {
  describe(name, () => {
    const site = useSite(makeBackend);
    describe("commands", () => commands(site));
    describe("files", () => files(site));
    describe("changes", () => changes(site));
    describe("write limits", () => writeLimits(site));
    describe("the disk limit", () => diskLimit(site));
    describe("walls", () => walls(site));
  });
}
