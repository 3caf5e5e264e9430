// A throwaway repository, home and scripted model, with the built command pointed at them. It needs no test runner.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Env, packagePath } from "../../core/util/places.js";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { makeFolder, processesOf, removeFolder } from "./folder.js";
import { KEY, type ModelOptions, type Scripts, startModel } from "./model.js";
import { Process } from "./process.js";

export type Files = Record<string, string | Buffer>;

export interface WorldOptions extends ModelOptions {
  /** Committed on `main`, beside a README. */
  files?: Files;
  scripts?: Scripts;
  /** Added to every command's environment. `undefined` removes a variable. */
  env?: Env;
}

// biome-ignore lint/suspicious/noExplicitAny: tests reach into whatever a command printed, and assert its shape.
type Json = any;

export type World = Awaited<ReturnType<typeof openWorld>>;

export const agentFile = (name: string, fields = "", prompt = "Do as you are asked."): string =>
  `---\nname: ${name}\ndescription: An agent for tests.\n${fields}\n---\n${prompt}\n`;

export async function openWorld({ files = {}, scripts = {}, env: extra = {}, ...modelOptions }: WorldOptions = {}) {
  const root = makeFolder();
  const [repo, home, state] = [join(root, "repo"), join(root, "home"), join(root, "state")];
  const model = await startModel(scripts, modelOptions);
  const bare = { PATH: process.env.PATH, HOME: home, TMPDIR: join(root, "tmp") };
  const env: Env = { ...bare, CORDON_HOME: state, ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.url, ...extra };
  const cleanups: (() => void)[] = [model.close];

  function write(contents: Files, folder = repo): void {
    for (const [path, content] of Object.entries(contents)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
  }

  function git(...args: string[]): string {
    const settings = ["user.name=Test", "user.email=test@example.com", "gc.auto=0"].flatMap((one) => ["-c", one]);
    const options = {
      cwd: repo,
      env: { ...bare, GIT_CONFIG_NOSYSTEM: "1" },
      stdio: "pipe",
      maxBuffer: 2 ** 30,
    } as const;
    return execFileSync("git", [...settings, ...args], options).toString();
  }

  function launch(program: string, args: string[], more: Env = {}, cwd = repo): Process<Json> {
    const started = new Process<Json>(program, args, { cwd, env: { ...env, ...more } });
    cleanups.push(() => started.killGroup());
    return started;
  }

  const start = (args: string[], more?: Env, cwd?: string) =>
    launch(process.execPath, [packagePath("dist", "cordon.js"), ...args], more, cwd);
  const cordon = (...args: string[]) => start(args).done;

  /** A server that keeps its data through a restart. */
  async function startRedis() {
    let port = await freePort();
    const args = ["--bind", "127.0.0.1", "--dir", root, "--save", "", "--appendonly", "yes"];
    let server: Process;
    const start = async () => {
      server = launch("redis-server", [...args, "--port", port]);
      await server.line(/Ready to accept connections/);
    };
    const stop = async (signal: NodeJS.Signals = "SIGKILL") => {
      server.kill(signal);
      await server.done;
    };
    // Another test run may take the port between the look and the bind.
    const startAnywhere = (): Promise<void> =>
      start().catch(async (error) => {
        if (!/Address already in use/.test(error.message)) throw error;
        port = await freePort();
        return startAnywhere();
      });
    await startAnywhere();
    const cli = (...words: string[]) =>
      execFileSync("redis-cli", ["-p", port, ...words], { env: bare })
        .toString()
        .trim();
    return { url: `redis://127.0.0.1:${port}`, start, stop, restart: () => stop().then(start), cli };
  }
  let shared: ReturnType<typeof startRedis> | undefined;
  const redis = () => (shared ??= startRedis());

  function close(): void {
    for (const cleanup of cleanups.toReversed()) cleanup();
    removeFolder(root);
  }

  try {
    mkdirSync(home);
    mkdirSync(bare.TMPDIR);
    write({ "README.md": "A repository for tests.\n", ...files });
    git("init", "--quiet", "--initial-branch=main");
    git("add", "--all");
    git("commit", "--quiet", "--message=Begin");
  } catch (error) {
    close();
    throw error;
  }

  return {
    ...{ root, repo, home, state, env, model, write, git, launch, start, cordon, redis, close },
    run: (script: string, ...flags: string[]) => cordon("run", `@@${script}`, "--json", ...flags),

    /** A file on a run's branch, if there is one. */
    landed: ({ branch }: { branch?: string | null }, path: string): string | undefined =>
      branch && git("--literal-pathspecs", "ls-tree", branch, "--", path)
        ? git("show", `${branch}:${path}`)
        : undefined,

    async trace(run = "last"): Promise<Json[]> {
      const { code, stdout, stderr } = await cordon("trace", run, "--json");
      if (code !== 0) throw new Error(`cordon trace exited ${code}: ${stderr}`);
      return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
    },

    /** A worker on the world's Redis, with a state folder of its own. */
    worker: async (name: string, ...flags: string[]) =>
      start(["worker", "--redis", (await redis()).url, ...flags], { CORDON_HOME: join(root, `worker-${name}`) }),

    /** A web server that records what it is asked. */
    async site(page = "The page's text.") {
      const visits: { url?: string; method?: string; headers: object; body: string }[] = [];
      const { url, close } = await listen(async ({ url, method, headers }, body, response) => {
        visits.push({ url, method, headers, body });
        response.end(page);
      });
      cleanups.push(close);
      return { url, host: new URL(url).host, visits };
    },

    /** The processes that this world's commands started and that still run, detached ones included. */
    processes: () => processesOf(root),
  };
}

async function freePort(): Promise<string> {
  const { url, close } = await listen(async () => {});
  close();
  return new URL(url).port;
}
