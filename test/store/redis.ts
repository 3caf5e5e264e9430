// Real Redis servers for tests, and a proxy that can cut their connections at a chosen moment.
import { once } from "node:events";
import { cpSync, renameSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { Redis } from "ioredis";
import { findServerProgram } from "../../orchestrator/run/redis/private.js";
import { makeFolder } from "../support/folder.js";
import { Process } from "../support/process.js";

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** BullMQ's own few keys, which belong to no run. */
const QUEUE_KEY = /^cordon:tasks:(meta|id|events|marker|pc|stalled-check)$/;

export type TestRedis = Awaited<ReturnType<typeof openRedis>>;

/** `flags` is given the server's port. `admin` is a client on its socket. */
export async function openRedis(flags: (port: number) => string[] = () => []) {
  const folder = makeFolder();
  const [port, socket] = [await freePort(), join(folder, "redis.sock")];
  const args = [
    "--port",
    `${port}`,
    "--bind",
    "127.0.0.1",
    "--unixsocket",
    socket,
    "--save",
    "",
    "--appendonly",
    "yes",
  ];
  const extra = flags(port);
  let server: Process;

  async function start() {
    const program = findServerProgram(process.env) ?? "redis-server";
    server = new Process(program, [...args, "--appendfsync", "always", ...extra], { cwd: folder, env: {} });
    await server.line(/ready to accept connections/i);
  }
  async function kill() {
    server.killGroup();
    await server.done;
  }

  await start();
  const password = extra.includes("--requirepass") ? extra[extra.indexOf("--requirepass") + 1] : undefined;
  const admin = new Redis({ path: socket, password, maxRetriesPerRequest: null, retryStrategy: () => 20 });
  admin.on("error", () => {});
  return {
    url: `redis://127.0.0.1:${port}`,
    port,
    socket,
    admin,
    start,
    kill,
    restart: () => kill().then(start),
    signal: (signal: NodeJS.Signals) => server.kill(signal),
    /** Gives a function that restarts the server with only the data that it has now. */
    snapshot() {
      const [log, copy] = [join(folder, "appendonlydir"), join(folder, "snapshot")];
      rmSync(copy, { recursive: true, force: true });
      server.kill("SIGSTOP");
      cpSync(log, copy, { recursive: true });
      server.kill("SIGCONT");
      return async () => {
        await kill();
        rmSync(log, { recursive: true });
        renameSync(copy, log);
        await start();
      };
    },
    /** Keys that belong to a run or a job. Idle packs and a day's total are on their way out, and do not count. */
    async leftKeys() {
      const keys = (await admin.keys("*")).filter((key) => !QUEUE_KEY.test(key));
      const expiring = await Promise.all(
        keys.map(async (key) => /:(pack|cool|spent|fetched):/.test(key) && (await admin.pttl(key)) !== -1),
      );
      return keys.filter((_, index) => !expiring[index]).sort();
    },
    async close() {
      admin.disconnect();
      await kill();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** `drop`: the request never arrives. `deafen`: it arrives, and its answer is lost. Both end the connection. */
export type Verdict = "pass" | "drop" | "deafen";

export async function openProxy(port: number, judge: (request: Buffer) => Verdict = () => "pass") {
  const sockets = new Set<Socket>();
  let target = port;
  const server = createServer((client) => {
    const redis = connect(target, "127.0.0.1");
    let deaf = false;
    for (const socket of [client, redis]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    }
    client.on("close", () => redis.end());
    redis.on("close", () => client.destroy());
    redis.on("data", (answer) => deaf || client.write(answer));
    client.on("data", (request) => {
      if (deaf) return;
      const verdict = judge(request);
      deaf = verdict !== "pass";
      if (verdict !== "drop") redis.write(request);
      if (deaf) redis.end();
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `redis://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** New connections go to this port, as when a name moves to another server. */
    moveTo(next: number) {
      target = next;
    },
    /** The connections that are open stay so, and carry nothing more. */
    silence() {
      for (const socket of sockets) socket.removeAllListeners("data").resume();
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
