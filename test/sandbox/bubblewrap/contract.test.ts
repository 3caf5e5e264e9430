import { openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { sandboxContract } from "../contract.js";

// Each list ends with a way that works wherever bubblewrap does.
sandboxContract("bubblewrap", openBubblewrap);
sandboxContract("bubblewrap without its own overlays", (options) =>
  openBubblewrap({ ...options, layerings: ["premounted", "copy"] }),
);
sandboxContract("bubblewrap with copies", (options) => openBubblewrap({ ...options, layerings: ["copy"] }));
