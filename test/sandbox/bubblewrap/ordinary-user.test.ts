// Root's tests would prove nothing about anyone else, so this file's process gives root up. Others have no need to.
import { describe } from "vitest";
import { openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { sandboxContract } from "../contract.js";

const NOBODY = 65534;

describe.runIf(process.getuid?.() === 0)("as an ordinary user", () => {
  if (process.getuid?.() !== 0) return;
  process.setgroups([]);
  process.setgid(NOBODY);
  process.setuid(NOBODY);
  sandboxContract("bubblewrap", openBubblewrap);
  sandboxContract("bubblewrap with copies", (options) => openBubblewrap({ ...options, layerings: ["copy"] }));
});
