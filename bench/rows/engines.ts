// Twenty steps of Claude Code and of Codex with a model that takes a second: alone, and as Cordon's engine.
import { setTimeout as sleep } from "node:timers/promises";
import { engineOptions, gptSettings, MODEL_OF } from "../../test/engines/support.js";
import { KEY } from "../../test/support/model.js";
import { bash, type Content, call, report } from "../../test/support/script.js";
import { openWorld, type World } from "../../test/support/stage.js";
import { figure, inTurns, type Row } from "../figures.js";
import { PEERS_BIN } from "../peer.js";

const STEPS = 20;
const PATH = `${PEERS_BIN}:${process.env.PATH}`;

const script = (shell: (command: string) => Content, ending: Content) =>
  Array.from(
    { length: STEPS },
    (_, step) => () => sleep(1000, step < STEPS - 1 ? shell(`echo ${step} >> log`) : ending),
  );

const ALONE = {
  "claude-code": {
    shell: bash,
    start: (world: World) =>
      world.launch("claude", ["-p", "--model=sonnet", "--allowedTools=Bash", "@@job"], {
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      }),
  },
  codex: {
    shell: (cmd: string) => call("exec_command", { cmd }),
    start(world: World) {
      const provider = `{ name = "mock", base_url = "${world.model.chatUrl}", env_key = "OPENAI_API_KEY" }`;
      const settings = [
        `model_providers.mock=${provider}`,
        "model_provider=mock",
        "features.plugins=false",
        "analytics.enabled=false",
      ];
      const flags = [...settings.flatMap((one) => ["-c", one]), "--dangerously-bypass-approvals-and-sandbox"];
      return world.launch("codex", ["exec", `--model=${MODEL_OF.codex}`, ...flags, "@@job"], { OPENAI_API_KEY: KEY });
    },
  },
};

async function timed(world: World, start: () => ReturnType<World["launch"]>): Promise<{ ms: number }> {
  const startedAt = performance.now();
  const started = start();
  started.child.stdin?.end();
  const { code, stdout, stderr } = await started.done;
  const [ms, steps] = [
    performance.now() - startedAt,
    world.model.requests.filter(({ tools }) => tools.length > 0).length,
  ];
  world.close();
  if (code !== 0 || steps !== STEPS) throw new Error(`It took ${steps} steps, and exited ${code}:\n${stdout}${stderr}`);
  return { ms };
}

export const engines: Row = async (laps) => {
  const figures = [];
  for (const engine of ["claude-code", "codex"] as const) {
    const { alone, inside } = await inTurns(laps, {
      async alone() {
        const job = script(ALONE[engine].shell, "Done.");
        const world = await openWorld({ scripts: { job }, unscripted: job, thinking: false, env: { PATH } });
        return timed(world, () => ALONE[engine].start(world));
      },
      async inside() {
        const job = script(bash, report("Done.", { file: "log" }));
        const world = await openWorld(engineOptions({ scripts: { job }, env: { PATH } }));
        world.write({ ".config/cordon/cordon.yaml": gptSettings(world.model.url) }, world.home);
        return timed(world, () =>
          world.start(["run", "@@job", "--engine", engine, "--model", MODEL_OF[engine], "--json"]),
        );
      },
    });
    figures.push(
      figure(`${engine} alone`, alone.ms / 1000, "s"),
      figure("Added by Cordon", (inside.ms - alone.ms) / 1000, "s", { atMost: 1 + Math.round(alone.ms / 100) / 100 }),
    );
  }
  return figures;
};
