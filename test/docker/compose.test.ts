// The project's own Dockerfile and Compose file.
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { Redis } from "ioredis";
import { expect, it, onTestFinished } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { agent, bash, KEY, report, world } from "../support/world.js";
import { docker, engine, inspect, REDIS, withEngine } from "./engine.js";

const PASSWORD = "made-up-redis-password";
const PORT = "16379";

/** The scripted model at the address by which containers know this machine, inside the engine's own namespace. */
async function bridged(url: string): Promise<string> {
  const address = await docker("network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Subnet}}");
  const gateway = address.replace(/0\/\d+$/, "1");
  const server = createServer((client) => {
    pipeline(client, connect(Number(new URL(url).port), "127.0.0.1"), client, () => {});
  });
  await once(server.listen(0, gateway), "listening");
  onTestFinished(() => void server.close());
  return `http://${gateway}:${(server.address() as AddressInfo).port}`;
}

withEngine("the Compose file", () => {
  it("runs a delegated run on two workers, each task apart from the key and from Redis", {
    timeout: 900_000,
  }, async () => {
    // A worker has one slot, so both children get past this only if each has a worker.
    const together = (name: string) => async () => {
      await Promise.all([w.model.reached("a"), w.model.reached("b")]);
      return bash(
        `{ env; cat /proc/*/environ; ls /var/lib/cordon; echo routes: $(tail -n +2 /proc/net/route); } >${name}.txt 2>&1`,
      );
    };
    const w = await world({
      scripts: {
        root: [[agent("a"), agent("b")], report("Done.", { file: "a.txt" })],
        a: [together("a"), report("Done.", { file: "a.txt" })],
        b: [together("b"), report("Done.", { file: "b.txt" })],
      },
    });
    const settings = {
      ...engine,
      ...REDIS,
      ANTHROPIC_BASE_URL: await bridged(w.model.url),
      CORDON_REDIS_PASSWORD: PASSWORD,
      CORDON_REDIS_PORT: PORT,
      CORDON_WORKER_BASE: "cordon-test/worker",
      CORDON_WORKER_FLAGS: "--concurrency 1",
    };
    const project = [
      "--project-name=cordon-test",
      "--env-file=/dev/null",
      `--file=${packagePath("docker-compose.yml")}`,
    ];
    const compose = (args: string, more = {}) =>
      w.launch(process.env.CORDON_TEST_COMPOSE ?? "docker-compose", [...project, ...args.split(" ")], {
        ...settings,
        ...more,
      }).done;
    onTestFinished(async () => void (await compose("down --volumes --timeout 1 --rmi local")));

    expect((await compose("config", { CORDON_REDIS_PASSWORD: "" })).stderr).toMatch(/CORDON_REDIS_PASSWORD.*random/);
    const up = await compose("up --build --detach --wait --scale worker=2");
    expect(up.code, up.stdout + up.stderr).toBe(0);

    const url = `redis://:${PASSWORD}@127.0.0.1:${PORT}`;
    const run = w.start(["run", "@@root", "--json", "--redis", url, "--timeout", "2m"], {
      ANTHROPIC_API_KEY: undefined,
    });
    const { json } = await run.done;
    expect([json.status, json.files], (await compose("logs")).stdout).toEqual(["completed", ["a.txt", "b.txt"]]);
    for (const seen of json.files.map((file) => w.landed(json, file))) {
      expect(seen).toMatch(/^routes:$/m);
      expect(seen).not.toMatch(new RegExp(`${KEY}|${PASSWORD}|^state$`, "m"));
    }

    const redis = await inspect((await compose("ps --quiet redis")).stdout.trim());
    expect(redis.NetworkSettings.Ports["6379/tcp"]).toEqual([{ HostIp: "127.0.0.1", HostPort: PORT }]);
    const ask = async (address: string, ...words: [string, ...string[]]) => {
      const client = new Redis(address, { retryStrategy: () => null }).on("error", () => {});
      return client.call(...words).finally(() => client.disconnect());
    };
    await expect(ask(`redis://127.0.0.1:${PORT}`, "ping")).rejects.toThrow();
    expect(await ask(url, "config", "get", "appendfsync")).toEqual(["appendfsync", "always"]);
    await ask(url, "set", "kept", "yes");
    expect((await compose("up --detach --wait --force-recreate redis")).code).toBe(0);
    expect(await ask(url, "get", "kept")).toBe("yes");
  });
});
