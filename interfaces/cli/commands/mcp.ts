import { type Command, Option } from "commander";
import { openDesk } from "../../api/desk.js";
import { serveMcp } from "../../mcp/server.js";
import { hostFlags, limitFlags, type RunFlags, reachFlags, runOptions } from "../flags.js";
import { note } from "../output.js";
import { filled, wholeNumber } from "../values.js";

const MAX_RUNS = 20;

// There is no --trust: it would hold for whatever the client writes into the repository's config later.
export default (command: Command) =>
  hostFlags(reachFlags(limitFlags(command)))
    .description("Serve MCP on standard input and output. The flags are the most that a client's runs can have.")
    .option("--max-runs <n>", `how many runs the client may start (default: ${MAX_RUNS})`, wholeNumber)
    .option("--agent <name>", "the only agent that takes jobs (default: the client chooses)", filled)
    .option("--model <id>", "opus, sonnet, haiku or a model's id (default: sonnet)", filled)
    .option("--verify <command>", "a command that must pass on every run's final files", filled)
    .option("--read-only", "no run may change a file")
    .addOption(
      new Option("--approvals <mode>", "for calls that need a person").choices(["deny", "wait"]).default("deny"),
    )
    .option("--no-hooks", "run no hooks")
    .action(async ({ maxRuns = MAX_RUNS, ...flags }: RunFlags & { maxRuns?: number }) => {
      const desk = openDesk(runOptions(flags), maxRuns);
      if (process.stdin.isTTY) note("This is for an MCP client to start, as with: claude mcp add cordon -- cordon mcp");
      await serveMcp(desk, note);
      await desk.settled();
    });
