import { setupCases } from "../sandbox/setup/cases.js";
import { withEngine } from "./engine.js";
import { dockerBackend } from "./fixture.js";

withEngine("setup on Docker", () => setupCases(dockerBackend));
