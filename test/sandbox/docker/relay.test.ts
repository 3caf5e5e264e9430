// Both ends of the relay, with its program run straight on this machine's loopback.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, it, onTestFinished } from "vitest";
import { relayArgv, serveRelay } from "../../../sandbox/backends/docker/relay.js";
import { listen } from "../egress/fixture.js";

describe("the relay", () => {
  async function relay(accept: (connection: Duplex) => void) {
    const probe = createServer();
    const port = await listen(probe);
    await once(probe.close(), "close");
    const [program, ...args] = relayArgv(port);
    const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
    onTestFinished(() => void child.kill());
    await serveRelay(Duplex.from({ readable: child.stdout, writable: child.stdin }), accept);
    return { child, dial: () => connect({ port, host: "127.0.0.1", allowHalfOpen: true }) };
  }

  it("carries many connections both ways, each to its own end", async () => {
    const { dial } = await relay((connection) => connection.pipe(connection));
    const sent = [0, 1, 70_000, 5_000_000, 5_000_001].map((size) => randomBytes(size));
    const echoed = await Promise.all(sent.map((bytes) => buffer(dial().end(bytes))));
    expect(echoed.map((bytes, index) => bytes.equals(sent[index]))).toEqual(sent.map(() => true));
  });

  it("lets a connection that nobody reads hold up no other, and buffers little of it", async () => {
    const accepted: Duplex[] = [];
    const { dial } = await relay((connection) => accepted.push(connection) > 1 && connection.pipe(connection));
    const flood = Buffer.alloc(30_000_000);
    const stalled = dial().on("error", () => {});
    await once(stalled.end(flood), "connect");
    expect((await buffer(dial().end(flood))).length).toBe(flood.length);
    expect(accepted[0].readableLength).toBeLessThan(1_000_000);
    expect((await buffer(accepted[0])).length).toBe(flood.length);
  });

  it("passes on a close from either side", async () => {
    const accepted = new Duplex({ objectMode: true, read() {} });
    const { dial, child } = await relay((connection) => accepted.push(connection));
    const next = async () => (await once(accepted, "readable")) && accepted.read();

    const first = dial().resume();
    (await next()).destroy();
    await once(first, "end");

    const second = dial();
    const far = await next();
    second.resetAndDestroy();
    await once(far.resume(), "close");

    child.stdin.end();
    expect(await once(child, "exit")).toEqual([0, null]);
  });
});
