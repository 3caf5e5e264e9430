import * as z from "zod";
import { diffText } from "../../core/git/diff.js";
import { formatList } from "../../core/util/text.js";
import { textOfReceipt } from "../proof/claims.js";
import { hasUnmergedChanges } from "../task/children.js";
import { defineTool, ToolError } from "../tools/tool.js";
import { childOf } from "./await.js";
import { describeChild } from "./describe.js";

export const inspect = defineTool({
  name: "Inspect",
  description: "Opens a child's record: its whole report, or one of its receipts, or its diff.",
  input: z.object({ task: z.string(), receipt: z.string().optional(), diff: z.boolean().optional() }),
  readOnly: true,
  access: ({ task }) => ({ name: task }),
  async run({ task: id, receipt, diff }, { task }) {
    const child = childOf(task, id);
    const { outcome } = child;
    // What a child saw on its own files is no evidence about these.
    const shown = (text: string) => ({ text, exit: null });
    if (receipt) {
      const receipts = (await task.worker.store.journal(child.id)).filter((event) => event.type === "tool.completed");
      const found = receipts.find((one) => one.receipt === receipt);
      if (!found) throw new ToolError(`${child.id} has no receipt ${receipt}. It has ${receipts.length}, from r1 on.`);
      const status = found.exit === undefined ? found.outcome : `exit status ${found.exit}`;
      return shown(`$ ${found.command}\n(${status})\n${await textOfReceipt(task, found)}`);
    }
    if (!outcome) return shown(`${child.id} is still running. AwaitAgent waits for it.`);
    if (diff) {
      const [origin, checkpoint] = await Promise.all([
        task.files.checkpoint(outcome.origin),
        task.files.checkpoint(outcome.checkpoint),
      ]);
      const changes = checkpoint.since(origin).filter(({ path }) => !task.access.hidden(path));
      return shown((await diffText(changes, task.files.read, { binary: false })) || "It changed no file.");
    }
    const files = `Files${hasUnmergedChanges(child) ? ", not merged" : ""}: ${formatList(outcome.files, 200) || "none"}`;
    const verify = outcome.verify?.output ? `\nThe output of verify:\n${outcome.verify.output}` : "";
    return shown(describeChild(child, outcome, files, true) + verify);
  },
});
