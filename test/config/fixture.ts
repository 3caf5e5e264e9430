import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { findAgent } from "../../core/protocol/config.js";
import { loadProject } from "../../orchestrator/config/project.js";

export const agentFile = (name: string, fields = "") =>
  `---\nname: ${name}\ndescription: An agent.\n${fields}\n---\nDo the task.\n`;

export const link = (target: string) => ({ target });

/** A repository and a home. A path that starts with `~/` is in the home, and an object is saved as JSON. */
export function project(files = {}) {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "cordon-config-")));
  onTestFinished(() => rmSync(top, { recursive: true, force: true }));
  const [root, home] = [join(top, "repo"), join(top, "home")];
  const env = { HOME: home, PATH: process.env.PATH, CORDON_HOME: join(top, "state") };
  execFileSync("git", ["init", "-q", root], { env });
  mkdirSync(home);

  function write(more) {
    for (const [name, content] of Object.entries<{ target?: string }>(more)) {
      const path = name.startsWith("~/") ? join(home, name.slice(2)) : join(root, name);
      mkdirSync(dirname(path), { recursive: true });
      if (content.target) symlinkSync(content.target.replace(/^~/, home), path);
      else
        writeFileSync(
          path,
          typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2),
        );
    }
  }
  write(files);

  async function load({ cwd = ".", trust = false, hooks = true } = {}) {
    const loaded = await loadProject({ root, cwd: join(root, cwd), env, trust, hooks });
    return { ...loaded, agent: (name: string) => findAgent(loaded.config, name) };
  }
  return { root, home, env, write, load };
}

export const load = (files, options?) => project(files).load(options);

/** The agent that these fields make, and what was said about it. */
export async function agentWith(fields: string) {
  const { agent, config, problems } = await load({ "agents/a.md": agentFile("a", fields) });
  return { agent: agent("a"), broken: config.brokenAgents.a, said: problems.map(({ message }) => message).join("\n") };
}
