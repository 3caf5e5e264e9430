// The list of commands. Each is one function in commands/ and one line here.

import { readFileSync } from "node:fs";
import { Command } from "commander";
import { packagePath } from "../../core/util/places.js";
import { agentsCommand } from "./commands/agents.js";
import { completionCommand } from "./commands/completion.js";
import { demoCommand } from "./commands/demo.js";
import { workersCommand } from "./commands/fleet.js";
import { initCommand } from "./commands/init.js";
import { applyCommand, diffCommand, prCommand, showCommand, traceCommand } from "./commands/results.js";
import { doctorCommand, gcCommand, memoryCommand, trustCommand } from "./commands/setup.js";
import { shellCommand } from "./commands/shell.js";
import { batchCommand, forkCommand, mcpCommand, runCommand } from "./commands/start.js";
import { statsCommand } from "./commands/stats.js";
import {
  approveCommand,
  cancelCommand,
  denyCommand,
  dropCommand,
  lsCommand,
  resumeCommand,
  sendCommand,
  watchCommand,
} from "./commands/steer.js";
import { uiCommand } from "./commands/ui.js";
import { workerCommand } from "./commands/worker.js";
import { groupFlags } from "./flags.js";
import { note } from "./output.js";

type Entry = [summary: string, define: (command: Command) => unknown];

const GROUPS: Record<string, Record<string, Entry>> = {
  "Most used:": {
    run: ["hand a job to a team of sandboxed agents", runCommand],
    diff: ["print a run's changes as a patch", diffCommand],
    send: ["steer a running task, or give a finished one more to do", sendCommand],
    apply: ["merge a run's changes into your files", applyCommand],
    pr: ["push a run's changes, and open or update a pull request", prCommand],
  },
  "Set up:": {
    demo: ["watch a team fix a small project, with no key", demoCommand],
    init: ["write a cordon.yaml that fits this repository", initCommand],
    doctor: ["check that runs can work here", doctorCommand],
    trust: ["let this repository's config reach outside the sandbox", trustCommand],
    agents: ["list agents, or show what one may do", agentsCommand],
    completion: ["print a completion script for a shell", completionCommand],
  },
  "Follow and steer a run:": {
    ls: ["list runs", lsCommand],
    watch: ["follow a run to its end", watchCommand],
    ui: ["open a dashboard of runs, in the browser", uiCommand],
    approve: ["allow a call that waits for an answer", approveCommand],
    deny: ["refuse a call that waits for an answer", denyCommand],
    cancel: ["stop a run or a task, and keep its work", cancelCommand],
    resume: ["carry on a run that was cut short", resumeCommand],
  },
  "Look into a result, or change it:": {
    show: ["print a report, or a receipt's whole output", showCommand],
    trace: ["print each step of a run", traceCommand],
    shell: ["open a sandbox on a task's files, at any step", shellCommand],
    drop: ["take one task's change out, and verify again", dropCommand],
    fork: ["start a new run from an earlier step of another", forkCommand],
  },
  "Many tasks, other programs and other machines:": {
    batch: ["run the many tasks of a file, and merge them onto one branch", batchCommand],
    mcp: ["let Claude Code, Codex or another MCP client start runs", mcpCommand],
    worker: ["do the work of a shared Redis", workerCommand],
    workers: ["list the workers of a shared Redis", workersCommand],
  },
  "Keep track:": {
    stats: ["add up what runs have cost, and how they went", statsCommand],
    memory: ["read or clear the notes that agents keep", memoryCommand],
    gc: ["remove old archives and caches", gcCommand],
  },
};

/** `typed` is the first word of the command line, so that an error can point to that command's help. */
export function createProgram(typed?: string): Command {
  const { version, description } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const program = new Command("cordon")
    .description(description)
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "print help")
    .helpCommand(false)
    .enablePositionalOptions()
    .exitOverride()
    .addHelpText("after", '\nTry: cordon run "fix the failing tests" --verify "npm test"\nFlags: cordon COMMAND --help')
    .configureOutput({ outputError: (text) => note(`cordon: ${withAdvice(text, typed)}`) });
  for (const [group, entries] of Object.entries(GROUPS))
    for (const [name, [summary, define]] of Object.entries(entries)) {
      const command = program.command(name).helpGroup(group).summary(summary).description(sentence(summary));
      define(command);
      groupFlags(command);
    }
  return program.configureHelp({ subcommandTerm: (command) => command.name() });
}

const sentence = (text: string) => `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

function withAdvice(message: string, name = ""): string {
  const text = sentence(
    message
      .replace(/^error: /, "")
      .trim()
      .replace(/\s*\n\((.*)\)$/, ". $1")
      .replace(/\s+/g, " "),
  );
  if (/is invalid\.|Did you mean/.test(text)) return text;
  if (/^Unknown option '[^']* /.test(text)) return `${text} Put -- before text that starts with a dash.`;
  if (text.startsWith("Too many arguments")) return `${text} Put text that has spaces in quotes.`;
  if (/^Unknown command '[^']* /.test(text)) return `${text} To start a job: cordon run "..."`;
  if (name === "send" && text.includes("argument 'text'")) return `${text} Name the run first: cordon send last "..."`;
  const isCommand = Object.values(GROUPS).some((entries) => Object.hasOwn(entries, name));
  return `${text} See cordon ${isCommand ? `${name} ` : ""}--help.`;
}
