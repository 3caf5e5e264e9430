import { Redis } from "ioredis";
import { expect, it, onTestFinished } from "vitest";
import { redisContainer } from "../../src/store/server/container.js";
import { containers, docker, engine, IMAGES, inspect, leftovers, PATIENT, REDIS, withEngine } from "./engine.js";

const options = { home: "/a/state/folder", env: { ...engine, ...REDIS } };

function client(url: string): Redis {
  const redis = new Redis(url, { retryStrategy: () => null }).on("error", () => {});
  onTestFinished(() => redis.disconnect());
  return redis;
}

withEngine("the private Redis in a container", () => {
  it("starts once for commands that ask together, with a password, on loopback", async () => {
    const boxes = await Promise.all([1, 2, 3].map(() => redisContainer(options)));
    const [box] = boxes;
    expect([await box.find(), await box.hasData()]).toEqual([undefined, false]);
    const urls = await Promise.all(boxes.map((one) => one.start()));
    expect(new Set(urls).size).toBe(1);

    const [url] = urls;
    const redis = client(url);
    await expect(client(url.replace(/:\w+@/, "")).get("a")).rejects.toThrow();
    const { NetworkSettings, Config } = await inspect((await containers("cordon.role=redis"))[0]);
    expect(NetworkSettings.Ports["6379/tcp"].map(({ HostIp }) => HostIp)).toEqual(["127.0.0.1"]);
    expect(Config.User).toBe("65534:65534");

    await redis.shutdown().catch(() => {});
    await box.gone({ erase: true });
    expect(await leftovers()).toBe("");
  });

  it("keeps its data through a kill, and stops by itself once nobody is connected", async () => {
    const box = await redisContainer(options);
    await client(await box.start()).set("step", "kept");
    await docker("kill", ...(await containers("cordon.role=redis")));

    const redis = client(await box.start());
    expect(await redis.get("step")).toBe("kept");
    redis.disconnect();
    await expect.poll(() => containers(), PATIENT).toEqual([]);
    expect(await box.hasData()).toBe(true);
    await box.gone({ erase: true });
    expect(await leftovers()).toBe("");
  });

  it("names the cure for an image without Redis", async () => {
    const box = await redisContainer({ ...options, env: { ...engine, CORDON_REDIS_IMAGE: IMAGES.bare } });
    await expect(box.start()).rejects.toThrow(/did not start from cordon-test\/bare.*CORDON_REDIS_IMAGE/);
    await expect.poll(() => containers(), PATIENT).toEqual([]);
    await box.gone({ erase: true });
  });
});

it("refuses to keep the private Redis on a remote engine", async () => {
  const env = { DOCKER_HOST: "ssh://builder.invalid" };
  await expect(redisContainer({ home: options.home, env })).rejects.toThrow(/is remote.*--redis/);
});
