// Shell completion. The scripts ask Cordon at each Tab, so they know runs and agents and never go out of date.

import { Argument, type Command, type Option } from "commander";
import { listRuns } from "../../api/index.js";
import { currentProject } from "../input.js";
import { print } from "../output.js";

/** Where Cordon offers nothing, each shell falls back to file names. */
const SCRIPTS = {
  bash: `# Add to ~/.bashrc: eval "$(cordon completion bash)"
_cordon() {
  local IFS=$'\\n'
  COMPREPLY=($(cordon completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _cordon cordon`,
  zsh: `# Add to ~/.zshrc, after compinit: eval "$(cordon completion zsh)"
_cordon() {
  local -a found
  found=(\${(f)"$(cordon completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _cordon cordon`,
  fish: `# Add to ~/.config/fish/config.fish: cordon completion fish | source
function __cordon_complete
    set -l current (commandline -ct)
    cordon completion fish -- (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c cordon -f -n '__cordon_complete | string length -q' -a '(__cordon_complete)'`,
};

async function runs(): Promise<string[]> {
  return ["last", ...(await listRuns()).map(({ id }) => id)];
}

async function agents(): Promise<string[]> {
  return (await currentProject()).config.agents.map(({ name }) => name);
}

const models = async () => ["opus", "sonnet", "haiku"];

/** By the name of a flag or an argument. */
const SOURCES: Record<string, () => Promise<string[]>> = {
  ...{ run: runs, task: runs, "task@receipt": runs, id: runs },
  ...{ agent: agents, name: agents, model: models },
};

const valuesOf = async (slot?: Argument | Option): Promise<readonly string[]> =>
  slot?.argChoices ?? (await SOURCES[slot?.name() ?? ""]?.()) ?? [];

/** What the last of `words` may become. */
export async function candidates(commands: readonly Command[], words: string[]): Promise<string[]> {
  const current = words.at(-1) ?? "";
  return (await possible(commands, words.slice(0, -1), current)).filter((word) => word.startsWith(current));
}

async function possible(
  commands: readonly Command[],
  [name = "", ...before]: string[],
  current: string,
): Promise<readonly string[]> {
  const command = commands.find((one) => one.name() === name);
  if (!command) return name ? [] : [...commands.map((one) => one.name()), ...(current ? ["--help", "--version"] : [])];
  const taking = (word?: string) => command.options.find(({ long, required }) => long === word && required);
  const flag = taking(before.at(-1));
  if (flag) return valuesOf(flag);
  if (current.startsWith("-")) return [...command.options.flatMap(({ long }) => long ?? []), "--help"];
  const given = before.filter((word, index) => !word.startsWith("-") && !taking(before[index - 1]));
  return valuesOf(command.registeredArguments[given.length]);
}

export const completionCommand = (command: Command) =>
  command
    .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(SCRIPTS)))
    .argument("[words...]", "used by the script: after --, a command line whose last word is to be completed")
    .action(async (shell: keyof typeof SCRIPTS, words: string[]) =>
      print(words.length > 0 ? await candidates(command.parent?.commands ?? [], words) : [SCRIPTS[shell]]),
    );
