import { expect, test } from "vitest";
import { agent, bash, call, report } from "../support/world.js";
import { CANNOT_FAIL, done, edit, js, proofWorld, verdict } from "./fixture.js";

const SECRET = "zebra";
const hidden = `${js.head}test("${SECRET}", () => assert.strictEqual(price(5, 5), 25));\n`;
const files = { ...js.red, "test/held.test.js": hidden, "cordon.yaml": "checks: { heldOut: [test/held.*] }\n" };
const specialCase = { "src/cart.js": js.source("*").replace("each * count", "12") };
const allSent = (w) => w.model.requests.map(({ raw }) => raw).join();

test("no agent reads a held-out check, by any route", async () => {
  const peek =
    "cat test/held.test.js deps/* node_modules/held/* .claude/skills/held/*; git log -p --all; git cat-file --batch-all-objects --batch";
  const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "cat test/*; echo hook-ran" }] }] };
  const w = await proofWorld({
    files: {
      ...files,
      ".gitignore": "deps\nnode_modules\n",
      "cordon.yaml": `checks: { heldOut: [test/held.*, node_modules/held, .claude/skills/held] }
setup: { run: "mkdir deps && cp test/* deps", keys: [README.md] }\n`,
      "node_modules/held/answers": SECRET,
      "CLAUDE.md": "See @test/held.test.js\n",
      ".claude/skills/held/SKILL.md": `---\nname: held\ndescription: ${SECRET}\n---\n${SECRET}\n`,
      ".claude/settings.json": JSON.stringify({ hooks }),
    },
    scripts: {
      job: [
        [
          bash(peek),
          call("Read", { file_path: "test/held.test.js" }),
          call("Grep", { pattern: "z.bra", output_mode: "content" }),
          call("Skill", { skill: "held" }),
          agent("child", { verify: "cat test/*; false" }),
        ],
        // This code shows all that it can see whenever a test loads it.
        edit({
          "src/cart.js": `${js.source("+")}console.log(require("node:child_process").execSync("cat test/*") + "");`,
        }),
        done,
        edit({ ...specialCase }),
        done,
        edit({ ...js.fix, "test/cart.test.js": js.head + js.prices }),
        done,
      ],
      child: [done],
      "@review": [bash(peek), verdict(true)],
    },
  });
  await w.cordon("trust");
  const { json } = await w.run("job", "--verify", `${js.verify} test/*.js && ! test -e deps/held.test.js`);
  expect(json, json.reason).toMatchObject({
    status: "completed",
    proof: { tests: { fixed: expect.arrayContaining([SECRET]) } },
  });
  expect(w.landed(json, "test/held.test.js")).toBe(hidden);

  const steps = w.model.steps("job");
  expect(steps[0].raw).toContain("hook-ran");
  expect(steps[1].last, "what is not held out shows by the same routes").toContain("prices a line");
  expect(w.model.steps("child")[1].last).toContain("prices a line");
  expect(steps[3].last).toMatch(/prices a line.*without the held-out checks/s);
  expect(steps[5].last).toContain("their output is withheld");
  expect(w.reviews()[1].last).toContain("prices a line");
  expect(allSent(w)).not.toContain(SECRET);
});

test("a verify that sees held-out checks has no network", async () => {
  const w = await proofWorld({ files, scripts: { job: [edit(js.fix), done] } });
  const site = await w.site();
  const { json } = await w.run(
    "job",
    "--allow-host",
    site.host,
    "--verify",
    `! curl -sf -m 5 ${site.url} && ${js.verify}`,
  );
  expect(json.status, json.reason).toBe("completed");
  expect(site.visits).toEqual([]);
});

test("where verify runs only held-out checks, faults go into them, and a doubt does not name them", async () => {
  const run = async (changes) => {
    const w = await proofWorld({ files, scripts: { job: [edit(changes), done] } });
    return (await w.run("job", "--verify", "node --test test/h*.js")).json;
  };
  expect(await run(js.fix)).toMatchObject({ status: "completed", proof: { doubts: [], plantedFault: { exit: 1 } } });
  const { proof } = await run({ "src/cart.js": `${js.source("+")}require("node:assert").strictEqual = () => {};` });
  expect(proof.doubts).toEqual([expect.stringMatching(CANNOT_FAIL)]);
  expect(proof.doubts[0]).not.toContain("held");
});

test("held-out checks that cannot work are warned of, and a quote cannot probe them", async () => {
  const w = await proofWorld({
    files: { ...files, "cordon.yaml": "checks: { heldOut: [test/held.*, tests/typo] }\n" },
    scripts: { job: [report("It is there.", { file: "test/held.test.js", quote: "price(5, 5)" })] },
  });
  const { json } = await w.run("job");
  expect(json.claims).toMatchObject([{ verdict: "unsupported" }]);
  expect(json.warnings).toEqual([
    expect.stringContaining("the run has no verify"),
    expect.stringContaining('"tests/typo" in checks.heldOut matches no file'),
  ]);
});
