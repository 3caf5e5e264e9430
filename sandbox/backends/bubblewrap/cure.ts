// What to do when bubblewrap is installed and cannot start.
import { readFileSync } from "node:fs";
import { attempt } from "./paths.js";

const kernelSetting = (name: string) => attempt(() => readFileSync(`/proc/sys/${name}`, "utf8").trim());

export function cureFor(complaint: string, bwrap: string, setting = kernelSetting): string {
  if (/execvp.*Permission denied/.test(complaint)) return "set CORDON_HOME to a folder that is not mounted noexec";
  if (setting("kernel/apparmor_restrict_unprivileged_userns") === "1") {
    const profile = `abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }`;
    const install = `echo '${profile}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`;
    return `AppArmor restricts it, so allow it with \`${install}\``;
  }
  if (setting("kernel/unprivileged_userns_clone") === "0")
    return "run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  if (setting("user/max_user_namespaces") === "0") return "run `sudo sysctl user.max_user_namespaces=15000`";
  return "it needs user namespaces, and in a container `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";
}
