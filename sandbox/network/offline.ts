// Recognises a command that failed only because its sandbox has no network.

/** How programs say so: a failed lookup, or a package manager that was told to stay offline. */
const SYMPTOM =
  /could not resolve host|unable to resolve host|ENOTFOUND|EAI_AGAIN|only-if-cached|ERR_PNPM_NO_OFFLINE|failure in name resolution|UnknownHostException|network (connectivity )?is disabled|network was disabled|disabled by GOPROXY=off|--offline was specified|in offline mode|using offline mode|from versions: none/i;
const HOST =
  /(?:https?:\/\/(?:[^/@\s]*@)?|resolve host(?: address)?:? ['‘]?|ENOTFOUND |EAI_AGAIN )([a-z\d][\w.-]*(?::\d+)?)/i;

/** The host that the output names, `HOST` if it names none, or undefined if it shows no such failure. */
export function hostLackedIn(output: string): string | undefined {
  const lines = output
    .slice(-20_000)
    .split("\n")
    .filter((line) => SYMPTOM.test(line));
  return lines.length > 0 ? (HOST.exec(lines.join("\n"))?.[1] ?? "HOST") : undefined;
}
