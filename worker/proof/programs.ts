// The programs without which a `verify` cannot pass, whatever a task does. Where in doubt, a program is left out.

const PROGRAM = /^\s*(?:(?!PATH=)\w+=[\w./-]* +)*([\w./][\w./+-]*)(?:\s|$)/;
/** After one of these, the next `&&` may be quoted or conditional, or find other programs. */
const UNSETTLING = /["'`;\n\\(#]|\b(source|export|eval|install|sync|ci|alias)\b|^\s*\. /;
/** Any other relative path may be one that the task is to write. */
const DEPENDENCY = /^(\.\/)?(\.?venv|node_modules)\//;

export function programsOf(verify: string): string[] {
  if (verify.includes("||")) return [];
  const programs = new Set<string>();
  let moved = false;
  for (const command of verify.split("&&")) {
    const program = PROGRAM.exec(command)?.[1];
    if (!program) break;
    if (/^(cd|pushd)$/.test(program)) moved = true;
    else if (!program.includes("/") || (!moved && DEPENDENCY.test(program))) programs.add(program);
    if (UNSETTLING.test(command)) break;
  }
  return [...programs];
}

export function cureFor(program: string): string {
  return DEPENDENCY.test(program)
    ? "Install the project's dependencies, and if their folder is not a usual one, name it in sandbox.carry in cordon.yaml."
    : "Put it on your PATH, or provide it through image, setup or sandbox.mounts in cordon.yaml.";
}
