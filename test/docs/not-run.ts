// The commands of the manual that the test does not run, and why. Those of `cordon` must still parse.

const NOT_RUN: [command: RegExp, reason: string][] = [
  [/npm run (bench|chaos)/, "It takes many minutes"],
  [/^npm link/, "It changes the machine's global packages"],
  [/^(npm (start|test|run)|npx vitest)/, "It builds or tests Cordon itself. See .ci/run"],
  [/record-peers|peers\.js/, "It needs Claude Code and Codex, and rewrites a fixture"],
  [/^docker /, "It needs a Docker engine, and `push` a registry. See test/docker"],
  [/^(helm|kubectl) /, "It needs a cluster. See test/helm"],
  [/^(aws|gcloud|gh auth) /, "It signs in to a cloud"],
  [/doctor --fix/, "It installs system packages. See test/cli/set-up.test.ts"],
  [/^redis-server /, "The test starts its own, on a free port"],
  [
    /^cordon (cancel|watch|diff) (?!last)[a-z\d]{8}\b/,
    "It names another machine's run. See test/run/fleet.slow.test.ts",
  ],
  [/^systemd-run /, "It needs a systemd user session"],
  [/^claude mcp /, "It needs Claude Code. See .ci/peer"],
  [/ --engine /, "It needs that agent's program. See test/engines/real.slow.test.ts"],
  [/apparmor/, "It changes the machine's security settings"],
  [/completion (zsh|fish)/, "It is for another shell"],
];

export const whyNotRun = (command: string) => NOT_RUN.find(([pattern]) => pattern.test(command))?.[1];
