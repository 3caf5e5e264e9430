import { rmSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, it, onTestFinished } from "vitest";
import { startRedisContainer } from "../../orchestrator/run/redis/container.js";
import { world } from "../support/world.js";
import { containers, docker, engine, IMAGES, inspect, leftovers, REDIS, withEngine } from "./engine.js";

function client(url: string): Redis {
  const redis = new Redis(url, { retryStrategy: () => null }).on("error", () => {});
  onTestFinished(() => redis.disconnect());
  return redis;
}

async function runs() {
  const { root } = await world();
  const notices: string[] = [];
  const notify = (text) => void notices.push(text);
  const start = (run: string, env = {}) =>
    startRedisContainer({ home: root, folder: join(root, run), env: { ...engine, ...REDIS, ...env }, notify });
  return { root, start, notices };
}

withEngine("the private Redis in a container", () => {
  it("has a password, listens on loopback, serves one run and leaves nothing", async () => {
    const { start } = await runs();
    const server = await start("one");
    await expect(client(server.address.replace(/:\w+@/, "")).get("a")).rejects.toThrow();
    const { NetworkSettings, Config, HostConfig } = await inspect((await containers("cordon.role=redis"))[0]);
    expect(NetworkSettings.Ports["6379/tcp"].map(({ HostIp }) => HostIp)).toEqual(["127.0.0.1"]);
    expect([Config.User, HostConfig.CapDrop]).toEqual(["65534:65534", ["ALL"]]);

    await expect(start("one")).rejects.toThrow(/Another Cordon process/);
    await client(server.address).set("a", "one's");
    const other = await start("two");
    expect(await client(other.address).get("a")).toBeNull();
    await Promise.all([server.stop(), other.stop()]);
    expect(await leftovers()).toBe("");
  });

  it("keeps an unfinished run through a kill and a stop, until its folder is deleted", async () => {
    const { start, root } = await runs();
    const killed = await start("one");
    await client(killed.address).set("cordon:run:a", "kept");
    await docker("kill", ...(await containers("cordon.role=redis")));
    expect(await killed.failed).toMatch(/stopped.*volume/);
    await killed.stop();
    await (await start("one")).stop();

    const again = await start("one");
    expect(await client(again.address).get("cordon:run:a")).toBe("kept");
    await again.stop();
    rmSync(join(root, "one"), { recursive: true });
    await (await start("two")).stop();
    expect(await leftovers()).toBe("");
  });

  it.each([
    ["steps", "*.incr.aof", "echo '!'"],
    ["manifest", "*.manifest", "echo '!'"],
    ["snapshot", "*.base.rdb", "printf 'REDIS0009\\143\\001k\\001v'"],
  ])("sets aside a log with damage to its %s, and starts empty", async (_, file, damage) => {
    const { start, notices } = await runs();
    const first = await start("one");
    await client(first.address).set("cordon:run:a", "lost");
    const inside = async (script) => docker("exec", ...(await containers("cordon.role=redis")), "sh", "-c", script);
    await inside(`${damage} > $(ls /tmp/appendonlydir/${file})`);
    await first.stop();

    const again = await start("one");
    expect(await client(again.address).get("cordon:run:a")).toBeNull();
    expect(notices).toEqual([expect.stringContaining("carries on from its archive")]);
    expect(await inside("ls /tmp/damaged-*")).toBe("appendonlydir");
    await again.stop();
    expect(await leftovers()).toBe("");
  });

  it("names the cause and the cure for an image without Redis", async () => {
    const { start } = await runs();
    const starting = start("one", { CORDON_REDIS_IMAGE: IMAGES.bare });
    await expect(starting).rejects.toThrow(/cordon-test\/bare .*redis-server: not found.*CORDON_REDIS_IMAGE/);
    await (await start("one")).stop();
    expect(await leftovers()).toBe("");
  });
});

it("refuses to keep the private Redis on a remote engine", async () => {
  const starting = (await runs()).start("one", { DOCKER_HOST: "ssh://builder.invalid" });
  await expect(starting).rejects.toThrow(/--redis.*is remote/);
});
