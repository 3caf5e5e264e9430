// How far a batch has come.
import type { QueueView } from "../../../orchestrator/run/view/queue.js";
import { dotted, type Style } from "./style.js";

export const queueCounts = ({ total, landed, dropped, rejected }: QueueView): string =>
  dotted(
    `${landed.size} of ${total} landed`,
    dropped.size > 0 && `${dropped.size} will not`,
    rejected.size > 0 && `${rejected.size} sent back`,
  );

export function queueBar(style: Style, queue: QueueView, width: number): string {
  const cells = Math.max(5, Math.min(30, Math.floor(width / 3)));
  const upTo = (tasks: number) => Math.min(cells, Math.floor((cells * tasks) / Math.max(1, queue.total)));
  const [landed, settled] = [upTo(queue.landed.size), upTo(queue.landed.size + queue.dropped.size)];
  const bar = style.green("█".repeat(landed)) + style.red("▒".repeat(settled - landed));
  return `${bar}${style.dim("░".repeat(cells - settled))} ${queueCounts(queue)}`;
}
