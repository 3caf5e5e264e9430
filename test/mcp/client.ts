import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished } from "vitest";
import { packagePath } from "../../core/util/places.js";
import type { World } from "../support/world.js";

/** `.ci/package` names an installed copy. */
export const SERVER = process.env.CORDON_INSTALLED
  ? [process.env.CORDON_INSTALLED, "mcp"]
  : [process.execPath, packagePath("dist", "cordon.js"), "mcp"];

/** The SDK's client on `cordon mcp`. It fails the test if anything but protocol arrives. */
export async function connect(w: World, flags: string[] = [], cwd = w.repo) {
  const [command, ...args] = [...SERVER, ...flags];
  const transport = new StdioClientTransport({ command, args, cwd, env: w.env, stderr: "ignore" });
  const client = new Client({ name: "test", version: "1" });
  const faults: string[] = [];
  client.onerror = ({ message }) => faults.push(message);
  await client.connect(transport);
  onTestFinished(async () => {
    await client.close();
    expect(faults).toEqual([]);
  });

  async function raw(name: string, input = {}, options = {}) {
    const { content, isError = false } = await client.callTool({ name, arguments: input }, undefined, options);
    const texts = content.map(({ text }) => text);
    expect(texts.join("").length).toBeLessThanOrEqual(24_000);
    return { isError, texts };
  }
  async function call(name: string, input = {}, options = {}) {
    const { isError, texts } = await raw(name, input, options);
    if (isError) throw new Error(texts[0]);
    return { ...JSON.parse(texts[0]), page: texts[1] };
  }
  async function finish(order: object) {
    return call("wait_run", { run: (await call("start_run", order)).run });
  }
  async function pages(name: string, input: object) {
    let text = "";
    for (let offset = 0; offset !== undefined; ) {
      const result = await call(name, { ...input, offset });
      [text, offset] = [text + result.page, result.next_offset];
    }
    return text;
  }
  return { client, pid: transport.pid, call, finish, pages };
}
