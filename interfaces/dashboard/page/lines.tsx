import { useLayoutEffect, useRef } from "preact/hooks";
import type { Passage } from "../data.js";
import { figure } from "./format.js";

/** Numbered lines, scrolled to the quote, or else to the lines that are cited. */
export function Lines({ passage }: { passage: Passage }) {
  const { first, total, lines } = passage;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { current } = box;
    const target = current?.querySelector("mark") ?? current?.querySelector<HTMLElement>(".cited");
    if (current && target) current.scrollTop = target.offsetTop - current.clientHeight / 2;
  }, [passage]);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
      <div ref={box} class="lines" tabIndex={0}>
        {lines.map(({ text, mark, cited }, index) => (
          <div class={cited || mark ? "cited" : undefined} data-line={first + index}>
            <span>
              {mark ? [text.slice(0, mark[0]), <mark>{text.slice(...mark)}</mark>, text.slice(mark[1])] : text}
            </span>
          </div>
        ))}
      </div>
      {lines.length < total && (
        <p class="foot muted">
          Lines {figure(first)} to {figure(first + lines.length - 1)} of {figure(total)}
        </p>
      )}
    </>
  );
}
