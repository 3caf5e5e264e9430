// Tells a hook that could not start from one that decided. Several launchers fail with 2, the status that blocks.

const MISSING =
  "Hooks run in the sandbox: keep its script in the repository or in ~/.claude/hooks, and its tools on PATH or in the image.";
const OFFLINE =
  "Hooks run in the sandbox, which has no network: install what it needs through setup, or grant the host with --allow-host.";

/** Each is the very start of standard error, since a hook's own reason may quote anything further on. */
const LAUNCHERS: [start: RegExp, cure: string][] = [
  [/^\S+: (?:(?:line )?\d+: )?(?:\.: )?(?:cannot|can't) open .*/i, MISSING],
  [/^Can't open perl script .*/, MISSING],
  [/^make: \*\*\* No (?:targets specified|rule to make target (?!.*needed by)).*/, MISSING],
  [/^error: (?:Failed to spawn|No interpreter found).*/, MISSING],
  [/^error: (?:Failed to (?:fetch|download|send)|Request failed after).*/, OFFLINE],
];

/** What uv prints before it fails. */
const PROGRESS = /^(?:(?:Using|Creating|Downloading|warning:) .*\n)+/;

/** The cure, if the command never got as far as the hook. `event` is its input, which the agent has a hand in. */
export function launchFailure(exit: number, stderr: string, event: string): string | undefined {
  if (exit === 126) return "Make it executable with chmod +x.";
  if (exit === 127) return MISSING;
  if (exit !== 2) return undefined;
  for (const [start, cure] of LAUNCHERS) {
    const said = start.exec(stderr.replace(PROGRESS, ""))?.[0];
    // A hook that refuses a call often repeats it, and the call may be worded like a launcher's error.
    const words =
      said && /(?:cannot|can't) open|No (?:targets|rule|interpreter)|Failed to|failed after/i.exec(said)?.[0];
    if (words && !event.includes(words)) return cure;
  }
  return undefined;
}
