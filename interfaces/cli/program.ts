// The list of commands. A command is one file in commands/ and one line here, and only the one that is named is loaded.
import { readFileSync } from "node:fs";
import { Command } from "commander";
import { packagePath } from "../../core/util/places.js";
import { note } from "./output.js";

type Entry = [summary: string, load: () => Promise<{ default(command: Command): unknown }>];

const GROUPS: Record<string, Record<string, Entry>> = {
  "Start work:": {
    run: ["hand a job to a team of sandboxed agents", () => import("./commands/run.js")],
    batch: ["run the many tasks of a file, and land them through a merge queue", () => import("./commands/batch.js")],
    mcp: ["let Claude Code, Codex or another MCP client start runs", () => import("./commands/mcp.js")],
    worker: ["do the work of a shared Redis", () => import("./commands/worker.js")],
  },
  "Follow and steer a run:": {
    ls: ["list runs", () => import("./commands/ls.js")],
    watch: ["follow a run to its end", () => import("./commands/watch.js")],
    ui: ["open a dashboard of runs, in the browser", () => import("./commands/ui.js")],
    send: ["steer a running task, or give a finished one more to do", () => import("./commands/send.js")],
    approve: ["allow a call that waits for an answer", () => import("./commands/approve.js")],
    deny: ["refuse a call that waits for an answer", () => import("./commands/deny.js")],
    cancel: ["stop a run or a task, and keep its work", () => import("./commands/cancel.js")],
    resume: ["carry on a run that was cut short", () => import("./commands/resume.js")],
  },
  "Take the result:": {
    show: ["print a report, or a receipt's whole output", () => import("./commands/show.js")],
    trace: ["print each step of a run", () => import("./commands/trace.js")],
    diff: ["print the changes as a patch", () => import("./commands/diff.js")],
    apply: ["merge the changes into your files", () => import("./commands/apply.js")],
  },
  "Set up:": {
    demo: ["watch a team mend a small project, with no key", () => import("./commands/demo.js")],
    init: ["write a cordon.yaml that fits this repository", () => import("./commands/init.js")],
    doctor: ["check that runs can work here", () => import("./commands/doctor.js")],
    agents: ["list agents, or show what one may do", () => import("./commands/agents.js")],
    trust: ["let this repository's config reach outside the sandbox", () => import("./commands/trust.js")],
    memory: ["read or clear the notes that agents keep", () => import("./commands/memory.js")],
    completion: ["print a completion script for a shell", () => import("./commands/completion.js")],
    gc: ["remove old archives and caches", () => import("./commands/gc.js")],
  },
};

/** With the arguments and flags of the command that `words` names. */
export async function programFor(words: string[]): Promise<Command> {
  const { version, description } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const program = new Command("cordon")
    .description(description)
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "print help")
    .helpCommand(false)
    .enablePositionalOptions()
    .exitOverride()
    .addHelpText("after", '\nTry: cordon run "fix the failing tests" --verify "npm test"\nFlags: cordon COMMAND --help')
    .configureOutput({ outputError: (text) => note(`cordon: ${withCure(text, words[0])}`) });
  for (const [group, entries] of Object.entries(GROUPS))
    for (const [name, [summary, load]] of Object.entries(entries)) {
      const command = program.command(name).helpGroup(group).summary(summary).description(sentence(summary));
      if (words[0] === name) (await load()).default(command);
    }
  return program.configureHelp({ subcommandTerm: (command) => command.name() });
}

const sentence = (text: string) => `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

function withCure(complaint: string, name = ""): string {
  const text = sentence(
    complaint
      .replace(/^error: /, "")
      .trim()
      .replace(/\s*\n\((.*)\)$/, ". $1")
      .replace(/\s+/g, " "),
  );
  if (/is invalid\.|Did you mean/.test(text)) return text;
  if (/^Unknown option '[^']* /.test(text)) return `${text} Put -- before text that starts with a dash.`;
  if (text.startsWith("Too many arguments")) return `${text} Put text that has spaces in quotes.`;
  const isCommand = Object.values(GROUPS).some((entries) => Object.hasOwn(entries, name));
  return `${text} See cordon ${isCommand ? `${name} ` : ""}--help.`;
}
