import type { Question } from "../../../core/protocol/report.js";
import { oneLine } from "../../../core/util/text.js";
import { hang, quoted, revealed } from "./layout.js";
import { dotted, type Style } from "./style.js";

/** The whole call, since it is what a person is asked to allow. */
export function questionLines(style: Style, { id, tool, input, reason }: Question): string[] {
  const { command, description: _, ...rest } = Object.fromEntries(Object.entries(input ?? {}));
  const isCommand = tool === "Bash" && typeof command === "string";
  const call = isCommand ? command : JSON.stringify(input ?? {}, null, 2);
  const more = isCommand && Object.keys(rest).length > 0 ? JSON.stringify(rest) : "";
  return [
    ...hang(style, `  ${style.yellow("?")} `, `${style.bold(oneLine(tool))}  ${style.dim(dotted(id, oneLine(more)))}`),
    ...hang(style, `    ${style.dim("│")} `, quoted(revealed(call)), `    ${style.dim("│")} `),
    ...hang(style, "    ", style.dim(quoted(reason))),
  ];
}
