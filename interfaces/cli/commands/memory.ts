import type { Command } from "commander";
import { stateHome } from "../../../core/util/places.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { clearMemory, listMemory } from "../../../orchestrator/config/memory.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { note, print, printJson, say } from "../output.js";
import { here } from "../project.js";
import { hang, quoted } from "../views/layout.js";
import { styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .argument("[agent]", "one agent (default: all)")
    .option("--clear", "forget the notes")
    .action(async (agent: string | undefined, { json, clear }: JsonFlag & { clear?: boolean }) => {
      const { root, env } = await here();
      const home = stateHome(env);
      const none = `${agent === undefined ? "No agent keeps" : `${oneLine(agent)} keeps no`} notes on this repository.`;
      if (clear) {
        const cleared = clearMemory(home, root, agent);
        return json
          ? printJson({ cleared })
          : say(cleared.length > 0 ? `Cleared the notes of ${formatList(cleared)}.` : none);
      }
      const memories = listMemory(home, root).filter(
        (one) => one.agent.toLowerCase() === (agent ?? one.agent).toLowerCase(),
      );
      if (json) return printJson({ memories });
      if (memories.length === 0) return note(none);
      const style = styleOf();
      const lines = memories.flatMap(({ agent, file, notes }) => [
        "",
        `${style.bold(oneLine(agent))}  ${style.dim(oneLine(file, 4096))}`,
        ...hang(style, "  ", quoted(notes)),
      ]);
      print(lines.slice(1));
    });
