import type { CheckedEvidence } from "../../../core/protocol/report.js";
import type { KeyedClaim } from "../data.js";
import { shortId } from "./format.js";
import { Chevron, Mark, toneOf } from "./marks.js";
import { Paged, Prose } from "./parts.js";
import { linkTo } from "./route.js";

/** What a piece of evidence points at. For a receipt, that is the command that really ran. */
export function pointerOf({ receipt, file, lines = [], task, found }: CheckedEvidence): string {
  if (receipt) return found?.command ?? receipt;
  if (file) return lines.length > 0 ? `${file}:${[...new Set(lines)].join("–")}` : file;
  return task ? `task ${shortId(task)}` : "nothing";
}

export const Claims = ({ task, claims, chosen }: { task: string; claims: KeyedClaim[]; chosen?: string }) => (
  <div class="claims">
    <Paged items={claims} size={50}>
      {({ key, text, verdict, evidence }) => (
        <a key={key} href={linkTo(task, "report", key)} aria-current={key === chosen ? "true" : undefined}>
          <Mark state={verdict} />
          <span class="what">
            <Prose text={text} />
            <code class="clipped">{evidence.map(pointerOf).join(", ") || "no evidence"}</code>
          </span>
          {verdict !== "supported" && <span class={`pill ${toneOf(verdict)}`}>{verdict}</span>}
          <Chevron />
        </a>
      )}
    </Paged>
  </div>
);
