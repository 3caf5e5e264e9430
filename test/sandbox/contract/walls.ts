import { once } from "node:events";
import { createServer } from "node:net";
import type { Duplex } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { PROXY_PORT } from "../../../sandbox/defaults.js";
import type { Site } from "../fixture.js";

export function walls(site: Site): void {
  test("shows no variable, home or state of the worker's, and no ignored secret", async () => {
    const { run } = await site.open({ local: { checkout: site.repo, carried: [], mounts: [] } });
    const { output } = await run(`env; cat /proc/*/environ .env ~/note.txt ${site.home}/note.txt`);
    expect(output).toContain("HOME=");
    expect(output).not.toMatch(/made-up-key|private (note|dotenv)/);
    expect((await run(`test -e ${site.state}`)).exit).toBe(1);
    expect((await run("test -r /etc/shadow")).exit).toBe(1);
  });

  test("has no privileges, and system folders that cannot be written", async () => {
    const { sh } = await site.open();
    expect(await sh("id -u")).not.toBe("0\n");
    expect(await sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status")).toMatch(/^CapEff:\s0+\nNoNewPrivs:\s1\n$/);
    const places = "/usr /etc /proc/sys/kernel/core_pattern /proc/sysrq-trigger /tmp ~";
    expect(await sh(`for at in ${places}; do [ ! -w $at ] || echo $at; done`)).toBe(await sh("echo /tmp; echo ~"));
  });

  test("keeps each task's files from the others", async () => {
    const [one, other] = await Promise.all([site.open(), site.open()]);
    await one.sh("echo mine | tee README.md /tmp/mine ~/mine; git commit -qam Mine");
    expect(await other.sh("cat README.md; git log --format=%s; [ ! -e /tmp/mine -a ! -e ~/mine ]")).toBe(
      "readme\nStart\n",
    );
  });

  test("has no network", async () => {
    let visits = 0;
    const server = createServer((socket) => {
      visits++;
      socket.destroy();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const { run } = await site.open();
    const { output } = await run(`echo "[$https_proxy]"; echo >/dev/tcp/127.0.0.1/${server.address().port}`);
    expect(output).toMatch(/^\[\]\n.*refused/);
    expect(visits).toBe(0);
  });

  test("hands connections to the proxy port to the worker", async () => {
    const proxy = (connection: Duplex) => connection.once("data", (text) => connection.end(`heard ${text}`));
    const { sh } = await site.open({ proxy });
    const ask = (word: string) => sh(`exec 3<>/dev/tcp/127.0.0.1/${PROXY_PORT}; echo ${word} >&3; cat <&3`);
    expect(await Promise.all([ask("one"), ask("two")])).toEqual(["heard one\n", "heard two\n"]);
    expect(await sh("printenv HTTPS_PROXY YARN_HTTPS_PROXY")).toBe(`http://127.0.0.1:${PROXY_PORT}\n`.repeat(2));
  });
}
