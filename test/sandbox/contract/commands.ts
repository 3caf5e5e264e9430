import { once } from "node:events";
import { expect, test } from "vitest";
import { MAX_OUTPUT_BYTES, SandboxDied } from "../../../sandbox/sandbox.js";
import type { Site } from "../fixture.js";

const until = (condition: string) => `until ${condition}; do sleep 0.01; done`;
/** True once the process has ended, whether or not it has been reaped. */
const over = (pidFile: string) => `! grep -qs '^State:.[^Z]' /proc/$(cat ${pidFile})/status`;

export function commands(site: Site): void {
  test("gives output, status and the working folder", async () => {
    const { run, sandbox } = await site.open();
    const cwd = `${sandbox.root}/src`;
    expect(await run("echo out; echo err >&2; printf 'no newline é'; cd src; exit 3")).toEqual({
      exit: 3,
      failedStage: 0,
      lastFailedStage: 0,
      timedOut: false,
      output: "out\nerr\nno newline é",
      stderr: "",
      cwd,
    });
    expect((await run("pwd", { cwd })).output).toBe(`${cwd}\n`);
    expect((await run("pwd", { cwd: `${cwd}/gone` })).output).toBe(`${sandbox.root}\n`);
    expect((await run("kill -SEGV $$")).exit).toBe(139);
    expect(await run("if then")).toMatchObject({ exit: 2, output: expect.stringContaining("syntax error") });
    expect((await run("echo \0")).exit).toBe(126);
  });

  test("keeps one command's state from the next", async () => {
    const { run } = await site.open();
    await run("export LEFT=1; set -e; umask 077; trap '' TERM; exec >/dev/null 2>&1", { env: { ONCE: "1" } });
    expect((await run('echo "[$LEFT$ONCE$root$request]"; umask; trap -p INT TERM PIPE')).output).toBe("[]\n0022\n");
  });

  test("takes input and variables as text, and can keep standard error apart", async () => {
    const { run } = await site.open({ env: { GRANTED: "it's $(granted)\n" } });
    const options = { stdin: `${"x".repeat(200_000)}'é`, env: { ONE: "a b" }, separateStderr: true };
    const result = await run('tail -c 4; echo "$GRANTED$ONE"; echo first >&2; printf last >&2', options);
    expect(result).toMatchObject({ output: "x'éit's $(granted)\na b\n", stderr: "first\nlast" });
    expect(await run("cat; echo done")).toMatchObject({ output: "done\n" });
    expect(await run("true", options)).toMatchObject({ exit: 0, output: "", stderr: "" });
  });

  test("reports a failed pipeline stage, SIGPIPE aside", async () => {
    const { run } = await site.open();
    const cases = {
      "sh -c 'exit 3' | cat": 3,
      "false | cat; echo more": 1,
      "(sh -c 'exit 4' | cat)": 4,
      "x=$(false | cat); echo": 1,
      "f() { sh -c 'exit 5' | cat; }; f": 5,
      "cd src && sh -c 'exit 6' 2>&1 | tail -1 && echo fine": 6,
      "yes | head -1": 0,
      "true | true": 0,
      "false || true": 0,
    };
    for (const [command, failedStage] of Object.entries(cases)) {
      expect(await run(command), command).toMatchObject({ exit: 0, failedStage });
    }
    expect(await run("false | cat; true | cat")).toMatchObject({ failedStage: 1, lastFailedStage: 0 });
    expect(await run("false | cat; sh -c 'exit 3' | cat")).toMatchObject({ failedStage: 1, lastFailedStage: 3 });
    expect((await run('false | true; echo "${PIPESTATUS[@]}"; echo a b; echo $_')).output).toBe("1 0\na b\nb\n");
  });

  test("stops a command that times out, with all that it started, and keeps its output", async () => {
    const { run, sh } = await site.open();
    const stubborn = "(trap '' TERM; sleep 600) & echo $! >/tmp/pid; trap 'exit 0' TERM; echo PASS; wait";
    const result = await run(stubborn, { timeoutMs: 1500 });
    expect(result).toMatchObject({ timedOut: true, output: "PASS\n" });
    expect(result.exit).not.toBe(0);
    await sh(until(over("/tmp/pid")));
    expect(await run("kill -STOP $$", { timeoutMs: 1500 })).toMatchObject({ timedOut: true, exit: 137 });
  });

  test("stops a command that is cancelled, and serves the next", async () => {
    const { run, sh } = await site.open();
    const controller = new AbortController();
    const running = run("echo $$ >/tmp/pid; sleep 600", { signal: controller.signal });
    await sh(until("[ -s /tmp/pid ]"));
    controller.abort(new Error("cancelled"));
    await expect(running).rejects.toThrow("cancelled");
    await expect(run("touch never", { signal: controller.signal })).rejects.toThrow("cancelled");
    await sh(`${over("/tmp/pid")} && [ ! -e never ]`);
  });

  test("returns at once from a command that leaves a process behind, whose output spoils no later result", async () => {
    const { run, sh } = await site.open();
    expect((await run("setsid sleep 600 & echo ok")).output).toBe("ok\n");
    await run(`(${until("[ -e /tmp/go ]")}; seq 100000 && touch /tmp/survived) &`);
    expect(await sh(`touch /tmp/go; ${until("[ -e /tmp/survived ]")}; echo clean`)).toBe("clean\n");
  });

  test("bounds long output to its two ends", async () => {
    const { run } = await site.open();
    const { output } = await run(`echo first; head -c ${MAX_OUTPUT_BYTES + 1000} /dev/zero | tr '\\0' x; echo last`);
    expect([output.slice(0, 7), output.slice(-6)]).toEqual(["first\nx", "xlast\n"]);
    expect(output.includes("[… 1011 bytes dropped …]")).toBe(true);
  });

  test("runs commands side by side", async () => {
    const { sh } = await site.open();
    const names = Array.from({ length: 10 }, (_, index) => `${index}`);
    const meeting = (name: string) => sh(`touch /tmp/${name}; ${until("[ -e /tmp/2 ]")}; printf ${name}`);
    expect(await Promise.all(names.map(meeting))).toEqual(names);
  });

  test("logs a background command and its status", async () => {
    const { sandbox, sh } = await site.open();
    await sandbox.start('echo "$WORD"; exit 7', { log: "/tmp/cordon/1.log", env: { WORD: "hello" } });
    const log = await sh(`${until("grep -q status /tmp/cordon/1.log")}; cat /tmp/cordon/1.log`);
    expect(log).toBe("hello\n\n[exit status 7]\n");
    const { group, ended } = await sandbox.start("echo $$ >/tmp/pid; sleep 600", { log: "/tmp/cordon/2.log" });
    await sh(`${until("[ -s /tmp/pid ]")}; kill -- -${group}; ${until(over("/tmp/pid"))}`);
    expect((await ended).exit).toBe(143);
  });

  test("moves a slow command to the background, where it takes no shell from others", async () => {
    const { sandbox, sh } = await site.open();
    const quick = await sandbox.start("echo quick", { log: "/tmp/cordon/quick.log", foregroundMs: 60_000 });
    expect(quick).toMatchObject({ exit: 0, output: "quick\n" });
    const cancel = new AbortController();
    const slow = (n: number) =>
      sandbox.start(`echo early; ${until("[ -e /tmp/go ]")}; echo late`, {
        log: `/tmp/cordon/${n}.log`,
        foregroundMs: 50,
        signal: cancel.signal,
      });
    const started = await Promise.all([1, 2, 3, 4, 5, 6, 7].map(slow));
    cancel.abort();
    await sh("touch /tmp/go");
    for (const { ended } of started) expect(await ended).toMatchObject({ exit: 0, output: "early\nlate\n" });
    expect(await sh("cat /tmp/cordon/7.log")).toBe("early\nlate\n\n[exit status 0]\n");
  });

  test("logs the whole of a flood, and what a background command leaves running", async () => {
    const { sandbox, sh } = await site.open();
    const command = `(${until("[ -e /tmp/go ]")}; echo left-behind) & yes | head -c 10000000`;
    const { ended } = await sandbox.start(command, { log: "/tmp/cordon/1.log" });
    expect((await ended).output).toContain("bytes dropped");
    const counted = await sh(
      `touch /tmp/go; ${until("grep -qx left-behind /tmp/cordon/1.log")}; grep -cx y /tmp/cordon/1.log`,
    );
    expect(counted).toBe("5000000\n");
  });

  test("connects to a program, which ends with its stream", async () => {
    const { sandbox, sh } = await site.open();
    const script = 'echo $$ >/tmp/pid; echo noted >&2; read -r line; echo "got $line"; sleep 600';
    const stream = await sandbox.connect(["sh", "-c", script], { log: "/tmp/cordon/server.log" });
    stream.write("this\n");
    expect(String(await once(stream, "data"))).toBe("got this\n");
    expect(await sh("cat /tmp/cordon/server.log")).toBe("noted\n");
    stream.destroy();
    await sh(until(over("/tmp/pid")));
    const brief = await sandbox.connect(["echo", "bye"], { log: "/tmp/cordon/brief.log" });
    expect((await brief.toArray()).join("")).toBe("bye\n");
  });

  test("fails with SandboxDied when a command ends the shell that serves it, or the sandbox is closed", async () => {
    const broken = await site.open();
    await expect(broken.run("kill -KILL $PPID")).rejects.toThrow(SandboxDied);
    await expect(broken.workspace.capture({ mayWrite: () => true })).rejects.toThrow(SandboxDied);
    const closed = await site.open();
    const outcome = expect(closed.run("sleep 600")).rejects.toThrow(SandboxDied);
    await closed.workspace.close();
    await outcome;
  });
}
