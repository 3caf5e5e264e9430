import { expect, onTestFinished } from "vitest";
import { openWorld, type World, type WorldOptions } from "./stage.js";

export * from "./model.js";
export { agentFile, type World } from "./stage.js";

/** A world that ends with the test, and fails it if the model was sent a request that a real one would refuse. */
export async function world(options?: WorldOptions): Promise<World> {
  const opened = await openWorld(options);
  onTestFinished(() => {
    opened.close();
    expect(opened.model.violations, "the model's complaints").toEqual([]);
  });
  return opened;
}
