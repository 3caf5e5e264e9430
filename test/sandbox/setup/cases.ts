// What `setup` must do on every backend.

import { lstatSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Checkpoint, entryOf } from "../../../core/protocol/checkpoint.js";
import { pruneSetups } from "../../../sandbox/environment/cache.js";
import { prepare } from "../../../sandbox/environment/prepare.js";
import { createProxy } from "../../../sandbox/network/proxy.js";
import { SetupFailed } from "../../../sandbox/sandbox.js";
import { bench, sh } from "../../docker/fixture.js";
import { policyFor, site } from "../egress/fixture.js";
import type { MakeBackend } from "../fixture.js";

export function setupCases(makeBackend: MakeBackend): void {
  async function project(run: string, network: string[] = []) {
    const files = { ".gitignore": "deps\n*.gen\n", "app/lock": "one\n", "code.txt": "code\n" };
    const { w, backend, plan, open } = await bench(files, makeBackend);
    const started: string[] = [];
    const counted = {
      name: backend.name,
      close: () => backend.close(),
      open: (plan) => {
        started.push(plan.task);
        return backend.open(plan);
      },
    };
    const setup = { run, keys: ["**/lock"], network };
    const ask = (changed: Record<string, string> = {}, more = {}) => {
      const changes = Object.entries(changed).map(([path, text]) => ({
        path,
        before: plan.checkout.entry(path),
        after: entryOf("100644", Buffer.from(text)),
      }));
      const [checkpoint, read] = [Checkpoint.base.with(changes), async (path) => Buffer.from(changed[path])];
      return prepare({ backend: counted, home: w.state, setup, plan, checkpoint, read, ...more });
    };
    return { w, plan, open, ask, started, cache: join(w.state, "cache", "setup") };
  }

  it("runs once for tasks that ask together, and again only when a key file changes", async () => {
    const { ask, started, open } = await project("mkdir deps; cat app/lock */*/lock >deps/from; true");
    const [first, ...others] = await Promise.all([ask(), ask(), ask({ "code.txt": "edited\n" })]);
    expect([...others, await ask()]).toEqual([first, first, first]);
    expect(started).toHaveLength(1);

    const [edited, added] = [await ask({ "app/lock": "two\n" }), await ask({ "a/b/lock": "new\n" })];
    const seen = await Promise.all([first, edited, added].map(async (prepared) => open({ prepared })));
    expect(await Promise.all(seen.map((one) => sh(one, "cat deps/from")))).toEqual(["one", "two", "one\nnew"]);
  });

  it("keeps ignored files as they are, and nothing else", async () => {
    const { ask, open } = await project(`mkdir -p deps/empty new/deps venv/lib; echo '*' >venv/.gitignore
      echo 'echo ran' >deps/tool; chmod 555 deps/tool; ln deps/tool deps/hard; ln -s tool deps/soft; mkfifo deps/pipe
      echo odd >deps/$'\\xff'; echo deep >new/deps/é; echo top >top.gen; ln -s lib venv/lib64; ln -s /etc link.gen
      echo spoiled >code.txt; chmod 555 deps`);
    const prepared = await ask();
    expect(Object.keys(prepared).sort()).toEqual(["deps", "new/deps", "top.gen", "venv"]);
    expect(lstatSync(join(prepared.venv, "lib64")).isSymbolicLink()).toBe(true);
    const look = "deps/soft; deps/hard; cat deps/$'\\xff' new/deps/é top.gen code.txt; ls -d deps/empty; git status -s";
    expect(await sh(await open({ prepared }), look)).toBe("ran\nran\nodd\ndeep\ntop\ncode\ndeps/empty");
  });

  it("fails for all who wait, with the end of its output masked, and caches no failure", async () => {
    const { ask, started, plan } = await project("seq 100000; echo bad $TOKEN >&2; exit 7");
    const fail = () => ask({}, { plan: { ...plan, env: { TOKEN: "a-granted-value" } } }).catch((error) => error);
    const [error, other] = await Promise.all([fail(), fail()]);
    expect(error).toBeInstanceOf(SetupFailed);
    expect(other).toBe(error);
    expect(error.message).toMatch(/` exited 7\. .*100000\nbad \[TOKEN\]$/s);
    expect(error.message.length).toBeLessThan(5000);
    await fail();
    expect(started).toHaveLength(2);
  });

  it("gives a task nothing that was made from a variable that it lacks", async () => {
    const { ask, plan } = await project("echo $TOKEN >token.gen");
    const wide = await ask({}, { plan: { ...plan, env: { TOKEN: "secret" } } });
    expect([wide, await ask()].map((one) => readFileSync(one["token.gen"], "utf8"))).toEqual(["secret\n", "\n"]);
  });

  it("reaches its own hosts, and goes on for others when the task that began it is cancelled", async () => {
    const cancel = new AbortController();
    const port = await site((_, reply) => (cancel.signal.aborted ? reply.end("fetched") : cancel.abort("cancelled")));
    const host = `127.0.0.1:${port}`;
    const { ask } = await project(`curl -s --noproxy '' http://${host}/ >page.gen`, [host]);
    const proxy = createProxy(policyFor(host));
    const [first, second] = await Promise.allSettled([ask({}, { proxy, signal: cancel.signal }), ask({}, { proxy })]);
    expect(first.reason).toBe("cancelled");
    expect(readFileSync(second.value["page.gen"], "utf8")).toBe("fetched");
  });

  it("keeps nothing from outside the workspace, and prunes what has gone unused", async () => {
    const { w, ask, cache } = await project("echo installed >~/elsewhere");
    expect(await ask()).toEqual({});
    const [old] = readdirSync(cache);
    await ask({ "app/lock": "two\n" });
    utimesSync(join(cache, old), 0, 0);
    expect(await pruneSetups(w.state)).toBe(1);
    expect(readdirSync(cache)).toEqual([expect.not.stringMatching(old)]);
  });
}
