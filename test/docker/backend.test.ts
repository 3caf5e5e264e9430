import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { UsageError } from "../../core/util/errors.js";
import { createLock } from "../../core/util/lock.js";
import { openDocker } from "../../sandbox/backends/docker/backend.js";
import { ownerLabel } from "../../sandbox/backends/docker/containers.js";
import { SIDECAR_IMAGE } from "../../sandbox/backends/docker/relay.js";
import { createProxy } from "../../sandbox/network/proxy.js";
import { SandboxDied } from "../../sandbox/sandbox.js";
import { fill, OVER_DISK } from "../sandbox/contract/disk-limit.js";
import { policyFor, site } from "../sandbox/egress/fixture.js";
import { world } from "../support/world.js";
import { containers, docker, engine, IMAGES, inspect, leftovers, PATIENT, REDIS, withEngine } from "./engine.js";
import { bench, MANY, sh } from "./fixture.js";

const anything = { mayWrite: () => true };

withEngine("the Docker backend", () => {
  it("confines a task", async () => {
    const { open } = await bench();
    const sandbox = await open({ env: { TOKEN: "granted" }, resources: { memoryMb: 256, cpus: 0.5, processes: 99 } });
    expect(await sh(sandbox, "id -u; grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status")).toBe(
      "65534\nCapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2",
    );
    expect(await sh(sandbox, "touch /x")).toMatch(/Read-only/);
    expect(await sh(sandbox, "touch /cordon/x /cordon/run/bin/x")).toMatch(/denied.*\n.*denied/);
    expect(await sh(sandbox, "mv /cordon/run/bin /cordon/run/old")).toMatch(/not permitted/);
    expect(await sh(sandbox, "touch ~/x /tmp/x x && echo $TOKEN")).toBe("granted");
    expect(await sh(sandbox, "tail -n +2 /proc/net/route; find / -type s 2>/dev/null")).toBe("");

    const { Name, HostConfig, Config, Mounts } = await inspect((await containers())[0]);
    expect(HostConfig).toMatchObject({ NetworkMode: "none", Memory: 256 * 2 ** 20, NanoCpus: 5e8, PidsLimit: 99 });
    expect(Mounts.map(({ Type }) => Type)).toEqual(["volume", "volume"]);
    expect(Name).toMatch(/^\/cordon-task-/);
    expect(Config.Env.join()).not.toContain("granted");
  });

  it("holds a task to its memory, and outlives the command that took too much", async () => {
    const sandbox = await (await bench()).open({ resources: { memoryMb: 64 } });
    expect(await sh(sandbox, "head -c 200m /dev/zero | tail >/dev/null; echo $?")).toMatch(/137$/);
    expect(await sh(sandbox, "echo alive")).toBe("alive");
  });

  it("enters the container once for any number of commands and checkpoints", async () => {
    const workspace = await (await bench()).workspace();
    await sh(workspace.sandbox, "true");
    const [id] = await containers();
    const before = (await inspect(id)).ExecIDs;
    const since = String(Date.now() / 1000);
    for (let step = 0; step < 5; step++) {
      await sh(workspace.sandbox, `echo ${step} >file`);
      await workspace.capture(anything);
    }
    expect(before).toHaveLength(1);
    expect(await docker("events", "--since", since, "--until", String(Date.now() / 1000))).toBe("");
  });

  it("says that the sandbox died when its container is removed", async () => {
    const sandbox = await (await bench()).open();
    await docker("rm", "--force", "--volumes", ...(await containers()));
    await expect(sh(sandbox, "true")).rejects.toThrow(SandboxDied);
  });

  it("brings ripgrep to an image that lacks it", async () => {
    const sandbox = await (await bench()).open({ image: IMAGES.bare });
    expect(await sh(sandbox, `${await sandbox.ripgrep()} -l repository`)).toBe("README.md");
  });

  describe.each([
    ["copied", {}, 0],
    ["shared", MANY, 1],
  ])("with contents that are %s", (_, files, sharedVolumes) => {
    it("shows carried, prepared and mounted folders, and keeps each task's writes to itself", async () => {
      const { w, workspace, backend } = await bench({ ...files, ".gitignore": "deps\nmade\n" });
      const [made, tools] = [join(w.root, "made"), join(w.root, "tools")];
      const long = `${"long/".repeat(30)}é.txt`;
      w.write({ "deps/a.js": "dep\n", "deps/secret.pem": "key\n", "made/m": "stale\n", [`deps/${long}`]: "deep\n" });
      w.write({ "made/m": "made\n", "tools/t": "tool\n" }, w.root);
      writeFileSync(Buffer.from(`${w.repo}/deps/\xff`, "latin1"), "bytes\n");
      symlinkSync(long, join(w.repo, "deps/link"));
      const local = { checkout: w.repo, carried: ["deps", "made"], mounts: [tools, join(w.root, "absent")] };
      const plan = { local, prepared: { made }, hide: ["**/*.pem"] };
      const [one, two] = await Promise.all([workspace(plan), workspace(plan)]);
      expect(await containers("cordon.role=shelf")).toHaveLength(sharedVolumes);

      await sh(one.sandbox, `echo spoiled | tee deps/a.js made/m README.md ${tools}/t`);
      expect(await sh(two.sandbox, `cat deps/a.js deps/link deps/$'\\xff' made/m ${tools}/t; git status -s`)).toBe(
        "dep\ndeep\nbytes\nmade\ntool",
      );
      expect(await sh(one.sandbox, `cat ${tools}/t deps/a.js deps/secret.pem`)).toMatch(/^tool\nspoiled\n.*No such/);
      expect((await one.capture(anything)).patch.changes.map(({ path }) => path)).toEqual(["README.md"]);
      expect(readFileSync(join(w.repo, "deps/a.js"), "utf8")).toBe("dep\n");

      await backend.close();
      expect(await leftovers()).toBe("");
    });

    it("gives a later task a container that had already started and was never used, or a new one if that has gone", async () => {
      const { open, backend } = await bench(files);
      const spares = async () =>
        (await docker("ps", "--filter=label=cordon.role=task", "--format={{.Names}} {{.ID}}")).match(
          /^(?!cordon-).+/gm,
        );
      const nextSpare = async () => (await vi.waitUntil(spares, PATIENT))[0].split(" ")[1];
      for (const _ of [1, 2]) await sh(await open(), "touch ~/used /tmp/used used");
      const spare = await nextSpare();
      const third = await open({ task: "third", env: { TOKEN: "granted" } });
      expect((await inspect(spare)).Name).toMatch(/^\/cordon-third-/);
      expect(await sh(third, "find ~ /tmp . -name used; echo $TOKEN; git status -s")).toBe("granted");

      await docker("rm", "--force", "--volumes", await nextSpare());
      expect(await sh(await open(), "echo runs")).toBe("runs");
      await backend.close();
      expect(await leftovers()).toBe("");
    });

    it("leaves the checkout and Cordon's state out of a mount that holds them", async () => {
      const { w, open } = await bench(files);
      const sandbox = await open({ local: { checkout: w.repo, carried: [], mounts: [w.root] } });
      const seen = (await sh(sandbox, `ls ${w.root}`)).split("\n");
      expect(readdirSync(w.root).filter((name) => !seen.includes(name))).toEqual(["repo", "state"]);
    });
  });

  it("counts what a task writes to its overlay against its disk limit", async () => {
    const sandbox = await (await bench(MANY)).open({ resources: { diskMb: 16 } });
    await expect(sh(sandbox, fill("big.log"))).rejects.toMatchObject(OVER_DISK);
    await expect.poll(() => containers("cordon.role=task"), PATIENT).toEqual([]);
  });

  it("ends a task whose shared files are taken away, and shares them anew for the next", async () => {
    const { workspace } = await bench(MANY);
    const first = await workspace();
    await docker("rm", "--force", "--volumes", ...(await containers("cordon.role=shelf")));
    await expect(first.capture(anything)).rejects.toThrow(SandboxDied);
    expect(await sh((await workspace()).sandbox, "cat many/599.txt")).toBe("599");
    expect(await containers("cordon.role=shelf")).toHaveLength(1);
  });

  it("copies the files on an engine that cannot mount an overlay", async () => {
    const { createContainer } = Docker.prototype;
    const spy = vi.spyOn(Docker.prototype, "createContainer").mockImplementation(function (options) {
      return createContainer.call(this, JSON.parse(JSON.stringify(options).replaceAll('"overlay"', '"unknown"')));
    });
    onTestFinished(() => spy.mockRestore());
    const { open, backend } = await bench(MANY);
    expect(await sh(await open(), "cat many/599.txt")).toBe("599");
    spy.mockClear();
    await open();
    await backend.close();
    // The task's and a spare.
    expect(spy).toHaveBeenCalledTimes(2);
    expect(await leftovers()).toBe("");
  });

  it.each([IMAGES.node, IMAGES.perl])("reaches a granted host from %s, and no other", async (image) => {
    const [port, other] = [await site((_, reply) => reply.end("page")), await site((_, reply) => reply.end("no"))];
    const sandbox = await (await bench()).open({ image, proxy: createProxy(policyFor(`127.0.0.1:${port}`)) });
    expect(await containers("cordon.role=relay")).toHaveLength(image === IMAGES.perl ? 0 : 1);
    expect(await sh(sandbox, `curl -s --noproxy '' http://127.0.0.1:${port}/`)).toBe("page");
    expect(await sh(sandbox, `curl -sp --noproxy '' http://127.0.0.1:${port}/`)).toBe("page");
    expect(await sh(sandbox, `curl -s --noproxy '' http://127.0.0.1:${other}/`)).toMatch(/refused/);
    expect(await sh(sandbox, `curl -s --noproxy '*' http://127.0.0.1:${port}/; echo $?`)).toBe("7");
    await sandbox.close();
    await expect.poll(leftovers, PATIENT).toBe("");
  });

  it("refuses a grant of hosts in an image without Perl, if the sidecar's image cannot be pulled", async () => {
    const pull = vi.spyOn(Docker.prototype, "pull").mockRejectedValue(new Error("no registry"));
    await docker("image", "rm", SIDECAR_IMAGE);
    onTestFinished(async () => {
      pull.mockRestore();
      await docker("tag", IMAGES.perl, SIDECAR_IMAGE);
    });
    const opening = (await bench()).open({ image: IMAGES.bare, proxy: () => {} });
    await expect(opening).rejects.toThrow(/needs Perl, or else debian:trixie-slim .*no registry.*`docker pull/);
  });

  it("says what is wrong with an image, and how to cure it", async () => {
    const w = await world();
    mkdirSync(join(w.root, "image"));
    writeFileSync(join(w.root, "image/Dockerfile"), `FROM ${IMAGES.bare}\nRUN rm /usr/bin/git /usr/bin/tar\n`);
    await w.launch("docker", ["build", "--tag", "cordon-test/gitless", join(w.root, "image")], engine).done;
    const refusals = {
      "cordon-test/gitless": /lacks git, tar\. .*--image/,
      [REDIS.CORDON_REDIS_IMAGE]: /lacks bash\. .*--image/,
      "127.0.0.1:1/absent": /could not get .*`docker pull/,
      "not an image": /not an image name/,
    };
    for (const [image, message] of Object.entries(refusals)) {
      const error = await openDocker({ home: w.state, env: engine, image }).catch((error) => error);
      expect(error).toBeInstanceOf(UsageError);
      expect(error.message).toMatch(message);
    }
    await expect.poll(leftovers, PATIENT).toBe("");
  });

  it("removes the containers whose lock is free, and no others", async () => {
    const w = await world();
    const [gone, held, foreign] = await Promise.all([w.state, w.state, w.root].map(createLock));
    onTestFinished(held.release);
    gone.release();
    foreign.release();
    const create = (labels: object) =>
      docker("create", ...Object.entries(labels).map((pair) => `--label=${pair.join("=")}`), IMAGES.bare, "true");
    await create(ownerLabel(w.state, gone.id));
    const kept = await Promise.all([ownerLabel(w.state, held.id), ownerLabel(w.root, foreign.id), {}].map(create));
    await (await openDocker({ home: w.state, env: engine, image: IMAGES.bare })).close();
    await docker("rm", ...kept);
    expect(await leftovers()).toBe("");
  });
});
