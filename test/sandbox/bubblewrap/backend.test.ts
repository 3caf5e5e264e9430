import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { build } from "esbuild";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { UsageError } from "../../../core/util/errors.js";
import { attempt } from "../../../core/util/paths.js";
import { findProgram, searchPath } from "../../../core/util/programs.js";
import { cureFor, openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { bubblewrapLimits } from "../../../sandbox/backends/bubblewrap/limits.js";
import { sweepSandboxes } from "../../../sandbox/backends/bubblewrap/scratch.js";
import { openBackend } from "../../../sandbox/backends/registry.js";
import { PROXY_PORT } from "../../../sandbox/defaults.js";
import { SandboxDied } from "../../../sandbox/sandbox.js";
import { useSite, writeFiles } from "../fixture.js";

const site = useSite((options) => openBackend("auto", options));
const bwrap = findProgram("bwrap", searchPath(process.env));

/** A command that only this test could be running. */
const sleeper = () => `sleep ${600 + Math.random()}`;
const isRunning = (command: string) =>
  readdirSync("/proc").some(
    (pid) => attempt(() => readFileSync(`/proc/${pid}/cmdline`, "utf8")) === `${command.replace(" ", "\0")}\0`,
  );

/** Options whose PATH holds only these scripts. */
function withPrograms(name: string, scripts: Record<string, string>) {
  const folder = join(site.root, name);
  writeFiles(join(folder, "bin"), scripts);
  const env = { HOME: site.home, PATH: join(folder, "bin"), DOCKER_HOST: `unix://${folder}/no-engine` };
  return { home: join(folder, "state"), env };
}

describe("starting", () => {
  test("refuses in one line with the cure, and leaves nothing behind", async () => {
    const options = withPrograms("broken", { bwrap: "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n" });
    const error = await openBackend("auto", options).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(
      /^No sandbox can start\. bubblewrap cannot start \(bwrap: No permissions\): .*Docker.*$/,
    );
    expect(readdirSync(join(options.home, "sandboxes"))).toEqual([]);
    await expect(openBackend("bubblewrap", withPrograms("bare", {}))).rejects.toThrow("cordon doctor --fix");
  });

  test("names the cure for the kernel setting that is in the way", () => {
    const cure = (settings) =>
      cureFor("setting up uid map: Permission denied", "/usr/bin/bwrap", (name) => settings[name]);
    expect(cure({ "kernel/apparmor_restrict_unprivileged_userns": "1" })).toMatch(/bwrap.*userns,.*apparmor_parser -r/);
    expect(cure({ "user/max_user_namespaces": "0" })).toContain("sysctl user.max_user_namespaces");
    expect(cure({})).toContain("seccomp=unconfined");
  });

  test("keeps its overlays with a bubblewrap that has no --overlay", async () => {
    const old = `#!/bin/sh\nfor word; do [ "$word" != --overlay ] || exit 1; done\nexec ${bwrap} "$@"\n`;
    const backend = await openBubblewrap(withPrograms("old", { bwrap: old }));
    await backend.close();
    expect(backend.layering).toBe(site.backend.layering === "copy" ? "copy" : "premounted");
  });

  test("names the cure when the worker runs out of descriptors", async () => {
    const folder = join(site.root, "crowded");
    mkdirSync(join(folder, "checkout"), { recursive: true });
    const checkout = { folder: join(folder, "checkout"), exclude: "" };
    const plan = { checkout, files: [], hide: [], prepared: {}, resources: {} };
    const contents = `import { openBubblewrap } from "./sandbox/backends/bubblewrap/backend.ts";
      const backend = await openBubblewrap({ home: ${JSON.stringify(folder)}, env: process.env });
      const opened = await Promise.allSettled(Array.from({ length: 30 }, () => backend.open(${JSON.stringify(plan)})));
      console.log(opened.map(({ reason }) => reason?.message).join("\\n"));
      await backend.close();`;
    const limited = ["-c", 'ulimit -n 64; exec "$@"', "sh", process.execPath, await bundle(contents, folder)];
    const { stdout } = spawnSync("/bin/sh", limited, { env: site.env, encoding: "utf8", timeout: 60_000 });
    expect(stdout).toContain("Raise `ulimit -n`.");
  });

  test("relays to the proxy without socat", async () => {
    const backend = await openBubblewrap(withPrograms("no-socat", { bwrap: `-> ${bwrap}` }));
    onTestFinished(() => backend.close());
    const proxy = (connection: Duplex) => connection.end("relayed");
    const sandbox = await backend.open({ ...(await site.plan({ proxy })), files: [] });
    const { output } = await sandbox.run(`cat </dev/tcp/127.0.0.1/${PROXY_PORT}; ls /run/cordon`, {
      timeoutMs: 60_000,
    });
    expect(output).toBe("relayedchannels\nnode\ntools\n");
  });
});

describe("inside", () => {
  test("a command can reach neither the shells nor their programs", async () => {
    const { sh } = await site.open();
    const reads =
      "readlink /proc/1/fd/0 /proc/$PPID/fd/{0,1}; ls /run/cordon/channels; mv /run/cordon /run/x && echo moved";
    expect(await sh(`{ set +e; ${reads}; rm /dev/fd && echo removed; } 2>/dev/null; :`)).toBe("");
  });

  test("a command ignores no signal", async () => {
    const { sh } = await site.open();
    expect(await sh("grep SigIgn /proc/self/status")).toMatch(/^SigIgn:\s+0+\n$/);
  });

  test.runIf(spawnSync("/usr/bin/perl", ["-v"]).status === 0)(
    "only sockets that namespaces contain can be made",
    async () => {
      const { sh } = await site.open();
      expect(await sh(`perl -e 'for (1, 2, 40) { print socket(my $s, $_, 1, 0) ? "made" : $!+0, " " }'`)).toBe(
        "made made 38 ",
      );
    },
  );

  test("memory and process limits hold as doctor says", async () => {
    const { run, sh } = await site.open({ resources: { memoryMb: 64, processes: 50 } });
    const allocate = (megabytes: number) => run(`dd if=/dev/zero of=/dev/null bs=${megabytes}M count=1`);
    expect([(await allocate(16)).exit, (await allocate(128)).exit]).toEqual([0, 1]);
    expect((await run("ulimit -d unlimited")).exit).toBe(1);
    const { holds } = bubblewrapLimits({}, []).find(({ name }) => name === "processes");
    expect((await sh("ulimit -Hu")) === "50\n").toBe(holds);
  });
});

/** Bundles a program that imports the source, so that a process of its own can run it. */
async function bundle(contents: string, folder: string): Promise<string> {
  const outfile = join(folder, "worker.mjs");
  const banner = { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' };
  const options = { bundle: true, format: "esm", platform: "node", external: ["@vscode/ripgrep"] } as const;
  await build({ stdin: { contents, resolveDir: "." }, outfile, banner, ...options });
  return outfile;
}

describe("ending", () => {
  test("a task's processes end with it, and its files go", async () => {
    const command = sleeper();
    const { sh, workspace } = await site.open();
    await sh(`mkdir -p shut/in; chmod 0 shut; setsid ${command} &`);
    await vi.waitUntil(() => isRunning(command), 30_000);
    await workspace.close();
    expect(isRunning(command)).toBe(false);
    const left = () =>
      readdirSync(join(site.state, "sandboxes")).flatMap((own) => readdirSync(join(site.state, "sandboxes", own)));
    await vi.waitUntil(() => !left().some((name) => name.startsWith("task-")), 30_000);
  });

  test("when the launcher is killed its sandboxes die, and the next one starts", async () => {
    const noted = join(site.root, "launcher.pid");
    const noting = `#!/bin/sh\necho $PPID >${noted}\nexec ${bwrap} "$@"\n`;
    const backend = await openBubblewrap(withPrograms("noting", { bwrap: noting }));
    onTestFinished(() => backend.close());
    const open = async () => backend.open({ ...(await site.plan()), files: [] });
    const running = (await open()).run(sleeper(), { timeoutMs: 60_000 });
    const launcher = Number(readFileSync(noted, "utf8").trim());
    process.kill(launcher, "SIGKILL");
    await expect(running).rejects.toThrow(SandboxDied);
    await vi.waitUntil(() => !existsSync(`/proc/${launcher}`), 30_000);
    expect((await (await open()).run("echo again", { timeoutMs: 60_000 })).output).toBe("again\n");
  });

  test("sandboxes hold no descriptor that their worker inherited, die with it, and are swept", async () => {
    const [command, folder] = [sleeper(), join(site.root, "doomed")];
    mkdirSync(join(folder, "checkout"), { recursive: true });
    symlinkSync(join(process.cwd(), "node_modules"), join(folder, "node_modules"));
    const plan = {
      checkout: { folder: join(folder, "checkout"), exclude: "" },
      files: [],
      hide: [],
      prepared: {},
      resources: {},
    };
    const contents = `import { openBubblewrap } from "./sandbox/backends/bubblewrap/backend.ts";
      const backend = await openBubblewrap({ home: ${JSON.stringify(folder)}, env: process.env });
      const sandbox = await backend.open(${JSON.stringify(plan)});
      console.log((await sandbox.run("setsid ${command} & test -e /proc/self/fd/40", { timeoutMs: 60000 })).exit);`;
    const outfile = await bundle(contents, folder);
    const inherited = openSync(site.home, "r");
    const stdio = ["ignore", "pipe", "inherit", ...Array(37).fill("ignore"), inherited];
    const worker = spawn(process.execPath, [outfile], { env: site.env, stdio });
    closeSync(inherited);
    onTestFinished(() => void worker.kill("SIGKILL"));

    expect(String(await once(worker.stdout, "data"))).toBe("1\n");
    await vi.waitUntil(() => isRunning(command), 30_000);
    expect(await sweepSandboxes(folder)).toBe(0);
    worker.kill("SIGKILL");
    await once(worker, "exit");
    await vi.waitUntil(() => !isRunning(command), 30_000);
    await (await openBubblewrap({ home: folder, env: site.env })).close();
    expect(readdirSync(join(folder, "sandboxes"))).toEqual([]);
  });

  test("leaves no sandbox that was just starting", async () => {
    const folder = join(site.home, "starting");
    writeFiles(folder, { "checkout/file": "" });
    const checkout = { folder: join(folder, "checkout"), exclude: "" };
    const plan = { checkout, files: [], hide: [], prepared: {}, resources: {} };
    const contents = `import { openBubblewrap } from "./sandbox/backends/bubblewrap/backend.ts";
      const backend = await openBubblewrap({ home: ${JSON.stringify(folder)}, env: process.env });
      await Promise.any(Array.from({ length: 24 }, () => backend.open(${JSON.stringify(plan)})));
      process.kill(process.pid, "SIGKILL");`;
    const outfile = await bundle(contents, folder);
    const left = () =>
      readdirSync("/proc").filter((pid) =>
        attempt(() => readFileSync(`/proc/${pid}/cmdline`, "utf8"))?.includes(`${folder}/`),
      );

    for (let round = 0; round < 5; round++) {
      const worker = spawn(process.execPath, [outfile], { env: site.env, stdio: "inherit" });
      expect(await once(worker, "exit")).toEqual([null, "SIGKILL"]);
    }
    await vi.waitUntil(() => left().length === 0, 30_000);
  });
});
