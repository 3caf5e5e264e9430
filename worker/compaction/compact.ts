// Makes room in the context. The journal keeps everything.
import type { Fact } from "../../core/protocol/events.js";
import { type Message, textBlock } from "../../core/protocol/messages.js";
import { clip } from "../../core/util/text.js";
import { buildPrefix } from "../context/prefix.js";
import { commitHooks, fireHooks } from "../hooks/fire.js";
import { providerOf } from "../model/call.js";
import { ModelFault } from "../models/provider.js";
import type { Task } from "../task/task.js";
import { pruned, sizesFor, tailOf, tokensOf, withoutThinking } from "./plan.js";
import { restoredSkills, restoredText } from "./restore.js";
import { summarise } from "./summary.js";

/** Pruning is enough if it leaves the context this far below the threshold. */
const PRUNED_SHARE = 0.7;

type Reason = Fact<"compaction.started">["reason"];

const said = (text: string): Message => ({ role: "user", content: [textBlock(text)] });

async function sizesOf(task: Task) {
  const { provider } = await providerOf(task);
  return sizesFor((await provider.sizes()).window, task.config.compactAt);
}

export async function compactIfNeeded(task: Task): Promise<void> {
  const { history } = task.state;
  // Compacting twice with no step in between would gain nothing.
  if (history.compacted || history.messages.length < 2) return;
  if (history.tokens > (await sizesOf(task)).threshold) await compact(task, "size");
}

/** Compacts once for a request that was too long. Rethrows any other error, and the second such. */
export async function compactAfter(task: Task, error: unknown): Promise<void> {
  const overflowed = error instanceof ModelFault && error.detail.kind === "overflow";
  if (!overflowed) throw error;
  const { history } = task.state;
  if (history.compacted === "overflow" || history.messages.length < 2 || !(await compact(task, "overflow"))) {
    const cure = "Shorten the prompt or the instruction files, or choose a model with a larger window.";
    throw new ModelFault(`The context does not fit the model, and compacting cannot make it. ${cure}`, error.detail);
  }
}

/** False if a hook refused. */
export async function compact(task: Task, reason: Reason, focus = ""): Promise<boolean> {
  const trigger = reason === "request" ? "manual" : "auto";
  const before = await fireHooks(task, "PreCompact", { trigger, custom_instructions: focus });
  commitHooks(task, before);
  if (before.block !== undefined) {
    task.warn(`A hook refused a compaction: ${before.block.reason}`);
    return false;
  }
  task.journal.add({ type: "compaction.started", reason, tokens: task.state.history.tokens });
  const sizes = await sizesOf(task);
  const summary =
    reason === "size" && prune(task, sizes) ? "" : await replaceHead(task, reason, sizes, focus, before.summary);
  commitHooks(task, await fireHooks(task, "PostCompact", { trigger, compact_summary: summary }));
  if (summary) commitHooks(task, await fireHooks(task, "SessionStart", { source: "compact" }));
  return true;
}

type Sizes = ReturnType<typeof sizesFor>;

function prune({ state: { history }, journal }: Task, { threshold, recent }: Sizes): boolean {
  const messages = pruned(history.messages, Math.min(recent * 2, threshold / 2));
  const tokens = history.tokens - tokensOf(history.messages) + tokensOf(messages);
  if (tokens > threshold * PRUNED_SHARE) return false;
  journal.add({
    type: "compaction.completed",
    kind: "prune",
    messages,
    keys: Object.fromEntries(history.keys),
    tokens,
  });
  return true;
}

/** Gives the summary. */
async function replaceHead(task: Task, reason: Reason, sizes: Sizes, focus: string, given?: string): Promise<string> {
  const { history, files } = task.state;
  // An overflow shows that the sizes were wrong, so it goes by the history's own.
  const room = reason === "overflow" ? Math.min(sizes.threshold, history.tokens) / 2 : sizes.threshold;
  const once = new Set(history.keys.values());
  const messages = history.messages.filter((_, index) => !once.has(index));
  const { cut, tail } = tailOf(messages, Math.min(sizes.recent, room * 0.4));
  const changed = files.checkpoint.since(await task.files.checkpoint(files.origin)).map(({ path }) => path);
  const built = await buildPrefix(task);

  let summary = "";
  const finish = (text: string) => {
    summary = clip(task.mask(text), Math.floor(room));
    const skills = restoredSkills(task, room / 4);
    const opening = [...messages.slice(0, 1), said(restoredText(task, summary, changed))];
    const kept = [...opening, ...skills.map((skill) => said(skill.text)), ...tail.map(withoutThinking)];
    const keys = Object.fromEntries(skills.flatMap(({ key }, index) => (key ? [[key, opening.length + index]] : [])));
    const tokens = built.manifest.reduce((sum, source) => sum + source.tokens, tokensOf(kept));
    task.journal.add(built, { type: "compaction.completed", kind: "summary", messages: kept, keys, tokens });
  };
  if (given !== undefined) finish(given);
  else await summarise(task, messages.slice(0, cut), { characters: Math.floor(room * 3), focus }, finish);
  return summary;
}
