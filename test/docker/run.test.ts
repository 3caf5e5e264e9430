// The built command, on a machine that has git and Docker and nothing else.
import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { guardedRun } from "../hooks/fixture.js";
import { makeCalls } from "../run/fixture.js";
import { addLinkedContent, expectLinkedRun, LINKED_CALLS, LINKED_VERIFY } from "../support/linked.js";
import { packageServer } from "../support/packages.js";
import type { WorldOptions } from "../support/stage.js";
import { agent, bash, call, hang, inTurn, report, world } from "../support/world.js";
import { containers, docker, engine, IMAGES, leftovers, PATIENT, REDIS, withEngine } from "./engine.js";
import { MANY } from "./fixture.js";

const image = ["--image", IMAGES.node];

async function onlyDocker(options: WorldOptions) {
  const w = await world({ ...options, env: { ...engine, ...REDIS } });
  const bin = join(w.root, "bin");
  mkdirSync(bin);
  symlinkSync(execFileSync("which", ["git"]).toString().trim(), join(bin, "git"));
  Object.assign(w.env, { PATH: bin });
  return w;
}

async function nodeProject(settings: (host: string) => string) {
  const { host, downloads } = await packageServer();
  const w = await onlyDocker({
    files: {
      ".gitignore": "node_modules\n",
      ".npmrc": `registry=http://${host}/\naudit=false\nfetch-retries=0\n`,
      "package.json": JSON.stringify({ dependencies: { first: "1.0.0" } }),
      "cordon.yaml": `verify: node -e 'require("first"); require("second")'\n${settings(host)}\n`,
    },
    scripts: { root: [bash(`node -p 'require("first")'; npm install second`), report("Added.")] },
  });
  return { w, downloads, run: () => w.run("root", ...image, "--trust", "--allow-host", host) };
}

withEngine("a run on Docker", () => {
  it("has submodules and LFS content", async () => {
    const { w, json, said } = await makeCalls(LINKED_CALLS, {
      env: engine,
      before: addLinkedContent,
      flags: ["--sandbox", "docker", ...image, "--verify", LINKED_VERIFY],
      ending: report("Done.", { file: "lib/deep/d.txt" }),
    });
    expectLinkedRun(w, json, said);
  });
});

withEngine("a run with only Docker", () => {
  it("delegates, lands its branch and leaves nothing in the engine", async () => {
    const done = report("Done.", { file: "a.txt" });
    const w = await onlyDocker({
      scripts: {
        root: [[agent("a"), agent("b")], call("Grep", { pattern: "65534" }), done],
        a: [bash("id -u >a.txt"), done],
        b: [bash("env >b.txt"), report("Done.", { file: "b.txt" })],
      },
    });
    const { code, json, stderr } = await w.run("root", ...image, "--verify", "test -s a.txt -a -s b.txt");
    expect([code, json.status, json.files], stderr).toEqual([0, "completed", ["a.txt", "b.txt"]]);
    expect(w.model.steps("root")[2].last).toContain("a.txt");
    expect(w.landed(json, "b.txt")).not.toMatch(/ANTHROPIC|REDIS|DOCKER/);
    expect(await leftovers()).toBe("");
  });

  it("runs ignored hook scripts and the user's own, as they were", async () => {
    const { w, refusals } = await guardedRun(onlyDocker);
    await w.run("root", ...image);
    expect(refusals()).toEqual(["no-ignored", "no-own"]);
  });

  it("leaves no container when it is killed, and resumes where it was", async () => {
    const done = report("Done.", { file: "log" });
    const w = await onlyDocker({ files: MANY, scripts: { root: [bash("echo once >>log"), inTurn(hang, hang, done)] } });
    const first = w.start(["run", "@@root", ...image]);
    await w.model.reached("root", 1);
    expect(await containers()).toHaveLength(3);
    first.killGroup();
    await expect.poll(() => containers(), PATIENT).toEqual([]);

    const { json } = await w.cordon("resume", "last", "--json", ...image);
    expect([json.status, w.landed(json, "log")]).toEqual(["completed", "once\n"]);
    expect(await leftovers()).toBe("");
  });

  it("leaves no container when it is cancelled while children start", async () => {
    const w = await onlyDocker({ scripts: { root: [[agent("a"), agent("a"), agent("a")]], a: [bash("sleep 600")] } });
    const run = w.start(["run", "@@root", "--json", ...image]);
    await w.model.reached("a");
    run.kill("SIGINT");
    expect((await run.done).code).toBe(130);
    expect(await leftovers()).toBe("");
  });

  it("refuses an image that cannot be a sandbox, and spends nothing", async () => {
    const w = await onlyDocker({});
    const { code, stderr } = await w.run("root", "--image", REDIS.CORDON_REDIS_IMAGE);
    expect([code, w.model.requests.length]).toEqual([2, 0]);
    expect(stderr).toMatch(/lacks bash/);
  });

  it("stops before any model call when setup fails", async () => {
    const { w, run } = await nodeProject(() => "setup: { run: 'echo no compiler here; exit 3', keys: [package.json] }");
    const { code, stdout, stderr } = await run();
    expect([code, w.model.requests.length]).toEqual([2, 0]);
    expect(stdout + stderr).toMatch(/exited 3.*no compiler here/s);
  });

  it("passes verify when a task adds a dependency, and runs setup once for each set of key files", async () => {
    const setup = (host: string) => `setup: { run: npm install, keys: [package.json], network: ["${host}"] }`;
    const { w, run, downloads } = await nodeProject(setup);
    const { json, stderr } = await run();
    expect([json.status, json.verify?.exit], stderr).toEqual(["completed", 0]);
    expect(w.model.steps("root")[1].last).toMatch(/^first$/m);
    expect(downloads.splice(0).sort()).toEqual(["first", "first", "second", "second"]);
    expect((await run()).json.status).toBe("completed");
    expect(downloads).toEqual(["second"]);
  });

  it("installs a new dependency from the lock file when there is no setup", async () => {
    const { json } = await (await nodeProject(() => "")).run();
    expect(json.status).toBe("completed");
  });

  it("says why verify may miss a new dependency when there is no lock file either", async () => {
    const { w, run } = await nodeProject(() => "");
    w.write({ ".gitignore": "node_modules\npackage-lock.json\n" });
    const { json } = await run();
    expect([json.status, json.warnings.join()]).toEqual(["failed", expect.stringContaining("setup")]);
  });

  it("is refused by a worker that was started with another image", async () => {
    const w = await world({ env: engine, scripts: { root: [bash("echo a >a.txt"), report("Done.")] } });
    const worker = await w.worker("one", "--sandbox", "docker", ...image);
    const flags = ["--redis", (await w.redis()).url, "--verify", "test -s a.txt"];
    const { code, stdout, stderr } = await w.run("root", ...flags, "--image", IMAGES.bare);
    expect([code, w.model.requests.length]).toEqual([2, 0]);
    expect(stdout + stderr).toMatch(/runs only the image cordon-test\/node.*--image/s);
    expect((await w.run("root", ...flags)).json.status).toBe("completed");

    // A container is named after its task, so the one that stays is the worker's spare.
    const names = () => docker("ps", "--all", "--format={{.Names}}");
    await expect.poll(names, PATIENT).toMatch(/^(?!cordon-)\w+$/);
    worker.kill("SIGTERM");
    await worker.done;
    expect(await leftovers()).toBe("");
  });
});
