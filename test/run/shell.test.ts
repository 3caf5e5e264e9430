import { expect, test } from "vitest";
import { eventually, gate } from "../recovery/fleet.js";
import { bash, call, KEY, makeCalls, ofType, world } from "./fixture.js";

const savedAt = (text) => /\/tmp\/cordon\/[\w.-]*\w/.exec(text)[0];

test("Bash states how a command ended, and keeps the working folder", async () => {
  const { w, said } = await makeCalls(
    {
      passed: bash("echo out; echo err >&2"),
      failed: bash("echo PASS; exit 3"),
      piped: bash("(echo 1 failed; exit 2) | tail -1"),
      cutShort: bash("yes | head -1"),
      signalled: bash("kill -9 $$"),
      input: bash("cat; echo no input"),
      garbled: bash("printf '\\033[31mred\\033[0m \\0\\377 é'"),
      redrawn: bash("printf '50%%\\r100%%\\r\\n'"),
      enter: bash("cd src && export KEPT=1"),
      stayed: bash('echo "$(basename "$PWD") [$KEPT]"'),
      fromRoot: call("Read", { file_path: "src/a.txt" }),
      removed: bash("mkdir /tmp/gone && cd /tmp/gone && rmdir /tmp/gone"),
      back: bash("ls README.md"),
    },
    { files: { "src/a.txt": "a\n" } },
  );
  expect(said).toMatchObject({
    passed: "out\nerr",
    failed: expect.stringMatching(/^PASS\s.*status 3/is),
    piped: expect.stringMatching(/^1 failed\s.*\b2\b/s),
    cutShort: "y",
    input: "no input",
    garbled: "red \ufffd é",
    redrawn: "50%\n100%",
    stayed: expect.stringMatching(/^src \[\]/),
    fromRoot: "1\ta",
    back: expect.stringMatching(/^README.md/),
  });
  const exits = ofType(await w.trace(), "tool.completed").map(({ exit }) => exit);
  expect(exits.slice(0, 5)).toEqual([0, 3, 2, 0, 137]);
});

test("a timeout ends the whole group, background commands can be read, and nothing outlives the task", async () => {
  let log = "";
  const { w, said, json } = await makeCalls({
    detached: bash("setsid sleep 601 & echo back"),
    hung: bash("echo partial; (trap '' TERM; sleep 602) & sleep 603", { timeout: 300 }),
    alive: bash("cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -o 'sleep 60[0-9]' | sort -u"),
    started: bash("until [ -e /tmp/go ]; do sleep 0.02; done; echo finished; exit 7", { run_in_background: true }),
    awaited({ last }) {
      log = savedAt(last);
      return bash(`touch /tmp/go; until grep -q status ${log}; do sleep 0.02; done`);
    },
    log: () => call("Read", { file_path: log }),
  });
  expect(said).toMatchObject({
    detached: "back",
    hung: expect.stringMatching(/^partial\s.*timed out/is),
    alive: "sleep 601",
    log: expect.stringMatching(/finished.*exit status 7/s),
  });
  expect(json.status).toBe("completed");
  await expect.poll(w.processes, { timeout: 20_000 }).toEqual([]);
});

test("long output is cut for the model and saved whole for the agent", async () => {
  const { said, json } = await makeCalls(
    {
      long: bash("seq 100000"),
      whole: ({ last }) => bash(`seq 100000 | diff - <(grep . ${savedAt(last)}) && echo same`),
      flood: bash("yes | head -c 50000000; echo the end"),
    },
    { ending: call("Report", { status: "completed", summary: "Done.", claims: [claim("r1", "\n50000\n")] }) },
  );
  expect(said.long).toMatch(/^1\n2\n.*\n100000\n/s);
  expect(said.long).not.toContain("\n50000\n");
  expect(said.whole).toBe("same");
  expect(said.flood).toContain("the end");
  expect(Math.max(said.long.length, said.flood.length)).toBeLessThan(32_000);
  expect(json.claims[0].verdict).toBe("supported");
});

const claim = (receipt, quote) => ({ text: "It printed that.", evidence: [{ receipt, quote }] });

test("a task that kills the shell that serves it goes on from its last checkpoint", async () => {
  const { w, json, said } = await makeCalls({
    before: bash("echo kept > kept.txt"),
    killed: bash("kill -9 $PPID"),
    after: bash("cat kept.txt"),
  });
  expect(said.after).toMatch(/^kept/);
  expect(w.landed(json, "kept.txt")).toBe("kept\n");
});

test("the sandbox holds no key, no home, no ignored secret, no placeholder and no network", async () => {
  let site;
  let note;
  const { w, said } = await makeCalls(
    {
      variables: bash("env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'"),
      files: () => bash(`cat .env ${note}; ln -s ${note} /tmp/link`),
      direct: () => call("Read", { file_path: note }),
      linked: call("Read", { file_path: "/tmp/link" }),
      network: () => bash(`exec 3<>/dev/tcp/${site.host.replace(":", "/")}`),
      staged: bash("git add . && git status --porcelain && echo clean"),
    },
    {
      files: { ".gitignore": ".env\n" },
      env: { OTHER: "private-variable" },
      async before(w) {
        site = await w.site();
        note = `${w.home}/note.txt`;
        w.write({ "note.txt": "private-note" }, w.home);
        w.write({ ".env": "private-dotenv" });
      },
    },
  );
  expect(said).toMatchObject({
    variables: expect.stringContaining("PATH="),
    direct: expect.stringContaining("does not exist"),
    linked: expect.stringContaining("does not exist"),
    network: expect.stringMatching(/refused|unreachable/),
    staged: "clean",
  });
  expect(w.model.steps("root").at(-1).raw).not.toMatch(new RegExp(`private-(note|dotenv|variable)|${KEY}`));
  expect(site.visits).toEqual([]);
});

test("a sandbox that dies between calls does not fail the task", async () => {
  const [before, after] = [gate(), gate()];
  const afterItsDeath = async () => {
    await Promise.all([before.reached(), after.reached()]);
    before.open();
    await eventually(() => expect(after.waiting()).toEqual([]));
    return "Nothing needed changing.";
  };
  const dying = bash(`${after.command} & other=$!; (${before.command}; kill -9 $PPID $other) &`);
  const w = await world({ scripts: { root: [dying, afterItsDeath] } });
  expect((await w.run("root")).json.status).toBe("completed");
});
