/** How a command's exit status may have hidden a failure within it, as a sentence. */
export async function mayHideFailure(command: string): Promise<string | undefined> {
  if (!/[;\n!`|]|[$<>]\(|(?<![&>|])&(?![&>])/.test(command.trim())) return undefined;
  const cause = (await import("./hiders.js")).hiderIn(command);
  return cause && `${cause} may have hidden a failure from the exit status.`;
}
