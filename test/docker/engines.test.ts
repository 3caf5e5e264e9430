import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { engineOptions } from "../engines/support.js";
import { agentFile, bash, KEY, report, world } from "../support/world.js";
import { engine, IMAGES, leftovers, withEngine } from "./engine.js";

withEngine("an external engine on Docker", () => {
  it("reaches the model and Cordon's tools through the relay, is charged, and never sees the key", async () => {
    const files = {
      "agent.mjs": readFileSync(new URL("../engines/fake-agent.mjs", import.meta.url)),
      "agents/guest.md": agentFile("guest", "engine: { acp: [node, agent.mjs] }"),
    };
    const root = [bash("id -u >user.txt; cat /proc/*/environ | tr '\\0' '\\n'"), report("Done.", { file: "user.txt" })];
    const w = await world(engineOptions({ files, scripts: { root }, env: engine }));
    const flags = ["--sandbox", "docker", "--image", IMAGES.node, "--verify", "test -s user.txt"];
    const { json, stderr } = await w.run("root", "--agent", "guest", ...flags);

    expect([json.status, w.landed(json, "user.txt")], json.reason + stderr).toEqual(["completed", "65534\n"]);
    expect(json.usage.usd).toBeGreaterThan(0);
    const { raw } = w.model.requests.at(-1);
    expect(raw).toContain("ANTHROPIC_API_KEY=");
    expect(raw).not.toContain(KEY);
    expect((await w.trace()).filter(({ type }) => type === "engine.failed")).toEqual([]);
    expect(await leftovers()).toBe("");
  });
});
