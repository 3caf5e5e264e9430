import { join } from "node:path";
import { sandboxContract } from "../sandbox/contract.js";
import { type MakeBackend, writeFiles } from "../sandbox/fixture.js";
import { setupCases } from "../sandbox/setup/cases.js";
import { withEngine } from "./engine.js";
import { dockerBackend } from "./fixture.js";

/** A large mount makes every workspace an overlay on shared files. */
const sharing: MakeBackend = async (options) => {
  const backend = await dockerBackend(options);
  const ballast = join(options.home, "..", "ballast");
  writeFiles(ballast, { file: "x".repeat(10_000_000) });
  const local = { checkout: "/nowhere", carried: [], mounts: [ballast] };
  return { ...backend, open: (plan) => backend.open({ local, ...plan }) };
};

withEngine("the sandbox contract on Docker", () => {
  sandboxContract("with a copy", dockerBackend);
  sandboxContract("with an overlay", sharing);
});

withEngine("setup on Docker", () => setupCases(dockerBackend));
