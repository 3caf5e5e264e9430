// Programs whose job is to run another command.

export interface Argument {
  value: string;
  /** Whether its last path component is known before the shell expands it. */
  known: boolean;
}

/** What a program goes on to run: another program, shell text, or whatever its standard input holds. */
export type Inner = { argv: Argument[] } | { script: string } | "input";

interface Wrapper {
  /** The options that take a value. */
  valued?: string;
  /** Arguments between the options and the command. */
  operands?: number;
}

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    busybox: {},
    chroot: { valued: "--userspec --groups", operands: 1 },
    chrt: { operands: 1 },
    command: {},
    doas: { valued: "-u -C" },
    env: { valued: "-u -C -a -S --unset --chdir --argv0 --split-string" },
    exec: { valued: "-a" },
    flock: { valued: "-w -E --wait --timeout --conflict-exit-code", operands: 1 },
    ionice: { valued: "-c -n --class --classdata" },
    nice: { valued: "-n --adjustment" },
    noglob: {},
    nohup: {},
    setsid: {},
    stdbuf: { valued: "-i -o -e --input --output --error" },
    strace: { valued: "-e -o -p -s -u -E -P" },
    sudo: { valued: "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir --chroot" },
    taskset: { operands: 1 },
    time: { valued: "-f -o --format --output" },
    timeout: { valued: "-s -k --signal --kill-after", operands: 1 },
    xargs: { valued: "-a -d -n -s -E -I -L -P --arg-file --delimiter --max-args --max-chars --max-procs" },
  }),
);

const SHELLS = ["sh", "bash", "dash", "ash", "ksh", "zsh"];

export const programOf = (argv: Argument[]): string => argv[0]?.value.split("/").at(-1) ?? "";
export const textOf = (argv: Argument[]): string => argv.map(({ value }) => value).join(" ");

/** Splits a program's leading options from the rest, as getopt does. */
function readOptions(argv: Argument[], valued = ""): { options: Map<string, string>; rest: Argument[] } {
  const takesValue = (name: string) => valued.split(" ").includes(name);
  const options = new Map<string, string>();
  let at = 1;
  while (/^[-+]/.test(argv[at]?.value ?? "")) {
    const word = argv[at++]?.value ?? "";
    if (word === "--") break;
    if (word.startsWith("--")) {
      const [name = "", ...value] = word.split("=");
      options.set(name, value.length === 0 && takesValue(name) ? (argv[at++]?.value ?? "") : value.join("="));
      continue;
    }
    for (let index = 1; index < word.length; index++) {
      const name = `-${word[index]}`;
      options.set(name, takesValue(name) ? word.slice(index + 1) || (argv[at++]?.value ?? "") : "");
      if (takesValue(name)) break;
    }
  }
  return { options, rest: argv.slice(at) };
}

/** `git -C dir -c a=b push` as `git push`. */
export function withoutGitOptions(argv: Argument[]): Argument[] {
  if (programOf(argv) !== "git") return argv;
  const { rest } = readOptions(argv, "-C -c --git-dir --work-tree --namespace --config-env --attr-source");
  return [...argv.slice(0, 1), ...rest];
}

function runByShell(argv: Argument[]): Inner[] {
  const { options, rest } = readOptions(argv, "-o -O --rcfile --init-file");
  if (options.has("-c")) return [{ script: rest[0]?.value ?? "" }];
  if (["-n", "--version", "--help"].some((option) => options.has(option))) return [];
  return options.has("-s") || rest.length === 0 || rest[0]?.value === "/dev/stdin" ? ["input"] : [];
}

function runByFind(argv: Argument[]): Inner[] {
  const found: { argv: Argument[] }[] = [];
  let open: Argument[] | undefined;
  for (const argument of argv) {
    if (argument.value === ";" || (argument.value === "+" && open?.at(-1)?.value === "{}")) open = undefined;
    else if (open) open.push(argument);
    else if (/^-(exec|ok)(dir)?$/.test(argument.value)) {
      open = [];
      found.push({ argv: open });
    }
  }
  return found;
}

export function runBy(argv: Argument[]): Inner[] {
  const program = programOf(argv);
  if (SHELLS.includes(program)) return runByShell(argv);
  if (program === "find") return runByFind(argv);
  if (program === "eval") return [{ script: textOf(readOptions(argv).rest) }];
  if (program === "watch") return [{ script: textOf(readOptions(argv, "-n --interval").rest) }];
  if (program === "trap") return [{ script: textOf(readOptions(argv).rest.slice(0, -1).slice(0, 1)) }];
  if (program === "su" || program === "script") {
    const flag = argv.findIndex(({ value }) => /^(-[a-z]*c|--command)$/.test(value));
    return flag < 0 ? [] : [{ script: argv[flag + 1]?.value ?? "" }];
  }

  const wrapper = WRAPPERS.get(program);
  if (!wrapper) return [];
  const { options, rest } = readOptions(argv, wrapper.valued);
  if (program === "command" && (options.has("-v") || options.has("-V"))) return [];
  const split = program === "env" ? (options.get("-S") ?? options.get("--split-string")) : undefined;
  if (split !== undefined) return [{ script: `${split} ${textOf(rest)}` }];
  const command = rest.slice(wrapper.operands);
  if (program === "flock" && /^(-c|--command)$/.test(command[0]?.value ?? "")) {
    return [{ script: textOf(command.slice(1)) }];
  }
  const start = command.findIndex(({ value }) => !/^\w+=/.test(value));
  return start < 0 ? [] : [{ argv: command.slice(start) }];
}
