import { Argument, type Command } from "commander";
import { candidates, SCRIPTS } from "../completion.js";
import { print } from "../output.js";

export default (command: Command) =>
  command
    .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(SCRIPTS)))
    .argument("[words...]", "used by the script: after --, a command line whose last word is to be completed")
    .action(async (shell: keyof typeof SCRIPTS, words: string[]) =>
      print(words.length > 0 ? await candidates(words) : [SCRIPTS[shell]]),
    );
