// The CI examples, with their own scripts. .ci/examples runs these, on a copy of Cordon that it has prepared.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { call, report, type World } from "../support/world.js";
import { batchWorld, task, writes } from "./fixture.js";
import { runWorkflow } from "./runner.js";

const cordon = process.env.CORDON_PREPARED ?? "";
const project = {
  "package.json": '{"name": "shop"}',
  "package-lock.json": '{"name": "shop", "lockfileVersion": 3, "packages": {"": {"name": "shop"}}}',
};
const givesUp = call("Report", { status: "failed", summary: "No luck." });
const batch = { verify: "true", tasks: [task("a"), task("b"), task("c", { needs: ["b"] })] };
const commit = (w: World, files: Record<string, string>) => {
  w.write(files);
  w.git("add", "--all");
  w.git("commit", "--quiet", "--message=More");
  return w.git("rev-parse", "HEAD").trim();
};

describe.runIf(cordon)("pipelines", { timeout: 600_000 }, () => {
  test("GitHub: a failed batch has outputs and a pull request, and a new runner finishes it after main has moved", async () => {
    const scripts = { a: writes("a.txt"), b: [givesUp, ...writes("b.txt")], c: writes("c.txt") };
    const w = await batchWorld(batch, { files: project, scripts });
    w.git("config", "uploadpack.allowAnySHA1InWant", "true");
    const first = await runWorkflow(w, cordon, "examples/ci/github.yml", {});
    const counts = { tasks: "3", completed: "1", failed: "1", skipped: "1" };
    expect(first, first.log).toMatchObject({ ok: false, outputs: { status: "failed", ...counts } });
    expect(first.gh).toContain(
      `pr create --head ${first.outputs.branch} --base main --title Batch: 1 of 3 tasks landed`,
    );
    expect(first.summary).toContain("It needs b");
    expect(w.landed(first.outputs, "a.txt")).toBe("a.txt\n");
    const kept = join(w.root, "artifacts", "cordon");
    expect(readdirSync(kept).sort()).toEqual(["archive.tar.gz", "junit.xml", "report.json", "report.md"]);
    expect(execFileSync("tar", ["-xzOf", join(kept, "archive.tar.gz")]).includes(w.env.ANTHROPIC_API_KEY ?? "")).toBe(
      false,
    );

    commit(w, { "later.txt": "later\n" });
    const second = await runWorkflow(w, cordon, "examples/ci/github.yml", { inputs: { resume: "1" } });
    const { branch, run } = first.outputs;
    expect(second, second.log).toMatchObject({
      ok: true,
      outputs: { status: "completed", completed: "3", branch, run },
    });
    expect(w.git("diff", "--name-only", `main...${branch}`)).toBe("a.txt\nb.txt\nc.txt\n");
    expect(w.model.steps("a")).toHaveLength(2);
  });

  test("GitHub: the action takes a prompt, which the shell never reads", async () => {
    const w = await batchWorld(batch, { files: project, scripts: { a: writes("a.txt") } });
    const inputs = { PROMPT: "--@@a $(touch made)", ARGS: "--json", FILE: "", RESUME: "", MAX_USD: "1", TIMEOUT: "" };
    mkdirSync(w.state);
    const { json } = await w.launch("bash", [join(cordon, "assets/ci/run.sh")], inputs).done;
    expect([json.status, json.files, w.git("status", "--porcelain")]).toEqual(["completed", ["a.txt"], ""]);
  });

  test("GitHub: a batch that cannot start fails the job, and still has outputs", async () => {
    const w = await batchWorld({ tasks: [task("a", { needs: ["a"] })] }, { files: project });
    const { ok, outputs, log, gh } = await runWorkflow(w, cordon, "examples/ci/github.yml", {});
    expect([ok, outputs.status, outputs.tasks, outputs.branch, gh]).toEqual([false, "error", "0", "", ""]);
    expect(log).toContain("cycle");
  });

  test("GitHub: a fork's pull request is reviewed by our batch file, and its config reaches nothing", async () => {
    const found = report("It divides by zero", { file: "sum.js", lines: [2, 2], quote: "/ 0" });
    const looks = call("Bash", { command: "git diff review-base...HEAD -- sum.js; echo token=$TOKEN; touch made" });
    const review = readFileSync("examples/review/review.yaml", "utf8");
    const w = await batchWorld(batch, {
      files: { "review.yaml": review },
      scripts: { "": [looks, found] },
      env: { TOKEN: "a-made-up-secret" },
    });
    const base = w.git("rev-parse", "HEAD").trim();
    w.git("checkout", "--quiet", "-b", "fork");
    const head = commit(w, {
      "sum.js": "// Sums.\nexport const sum = 1 / 0;\n",
      "review.yaml": 'tasks: [{ prompt: "@@theirs" }]',
      "cordon.yaml": "sandbox: { env: [TOKEN] }\nbudget: { usd: 1000 }",
    });
    const event = { pull_request: { head: { sha: head }, base: { sha: base } } };
    const { ok, log } = await runWorkflow(w, cordon, "examples/ci/github-review.yml", { event });
    expect(ok, log).toBe(true);
    expect(log).toContain("limit $5.00");
    expect(log).toContain("::notice title=review-security,file=sum.js,line=2,endLine=2::It divides by zero");
    expect(w.model.steps("").at(-1)?.last).toMatch(/\+export const sum[\s\S]*token=\n/);
  });

  test("GitLab: a failed batch fails the job, and leaves its reports and its branch", async () => {
    const w = await batchWorld(batch, { files: project, scripts: { a: writes("a.txt"), b: [givesUp] } });
    const job = parse(readFileSync("examples/ci/gitlab.yml", "utf8")).batch;
    const checkout = join(w.root, "build");
    w.git("clone", "--quiet", "--depth=1", `file://${w.repo}`, checkout);
    w.git("-C", checkout, "checkout", "--quiet", "--detach");
    const env = {
      // It installs packages, so it needs this machine's npm settings.
      ...Object.fromEntries(
        Object.entries(process.env).filter(([name]) => /^npm_config_|_proxy$|_CA_CERTS$/i.test(name)),
      ),
      CORDON_REPOSITORY: `file://${cordon}`,
      CORDON_HOME: job.variables.CORDON_HOME.replace("$CI_PROJECT_DIR", checkout),
      PUSH_URL: `file://${w.repo}`,
    };
    const run = (lines: string[]) => w.launch("bash", ["--norc", "-e", "-c", lines.join("\n")], env, checkout).done;
    const [{ code, stderr }, after] = [await run(job.script), await run(job.after_script)];
    expect([code, after.code], stderr + after.stderr).toEqual([1, 0]);
    expect(readFileSync(join(checkout, job.artifacts.reports.junit), "utf8")).toContain('tests="3" failures="1"');
    const [id] = readdirSync(join(checkout, job.artifacts.paths[1]));
    expect(readFileSync(join(checkout, job.artifacts.paths[0]), "utf8")).toContain(`cordon/${id}`);
    expect(w.git("diff", "--name-only", "main", `cordon/${id}`)).toBe("a.txt\n");
  });
});
