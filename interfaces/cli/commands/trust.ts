import type { Command } from "commander";
import { oneLine, plural } from "../../../core/util/text.js";
import { trustProject, untrustProject, type Widening, wideningOf } from "../../../orchestrator/config/trust.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { note, print, printJson, say } from "../output.js";
import { here } from "../project.js";
import { canAsk, confirm } from "../terminal/ask.js";
import { hang } from "../views/layout.js";
import { dotted, mark, styleOf } from "../views/style.js";

interface Flags extends JsonFlag {
  yes?: boolean;
  list?: boolean;
  revoke?: boolean;
}

export default (command: Command) =>
  jsonFlag(command)
    .option("-y, --yes", "do not ask on a terminal")
    .option("--list", "only show what the repository asks for")
    .option("--revoke", "forget all trust in this repository")
    .action(async ({ json, yes, list, revoke }: Flags) => {
      const repository = await here();
      if (revoke) {
        const revoked = untrustProject(repository);
        return json
          ? printJson({ revoked })
          : say(revoked ? "This repository is no longer trusted." : "This repository was not trusted.");
      }
      let asked = await wideningOf(repository);
      const fresh = asked.filter(({ trusted }) => !trusted).length;
      const asks = fresh > 0 && !list && !yes && canAsk();
      if (asks || !json) show(asked, json ? process.stderr : process.stdout);
      if (fresh > 0 && !list) {
        const agreed = !asks || (await confirm("Allow all of this, in every run here?"));
        if (agreed) asked = await trustProject(repository, asked);
        else process.exitCode = 1;
        note(
          agreed
            ? `Trusted ${plural(fresh, "new item")}. Whatever changes will need trust again.`
            : "Nothing new is trusted.",
        );
      }
      if (json) printJson({ asked });
    });

function show(asked: Widening[], stream: NodeJS.WriteStream): void {
  const style = styleOf(stream);
  const lines = asked.flatMap(({ what, file, line, trusted }) => {
    const place = dotted(`${oneLine(file)}:${line}`, trusted && "trusted");
    return hang(style, `  ${mark(style, trusted ? "completed" : "unverified")} `, `${what}  ${style.dim(place)}`);
  });
  const heading = `This repository's config asks for ${lines.length > 0 ? "this outside the sandbox:" : "nothing outside the sandbox."}`;
  print([heading, ...lines], stream);
}
