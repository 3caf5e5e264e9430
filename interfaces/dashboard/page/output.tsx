// What a call gave or a file holds. A command's output opens `atEnd`, where its result is.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Excerpt, Image } from "../data.js";
import { figure } from "./format.js";

export function Output({ text, atEnd }: { text: string; atEnd: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => box.current?.scrollTo(0, atEnd ? box.current.scrollHeight : 0), [text]);
  return (
    <pre ref={box} class="text">
      {text}
    </pre>
  );
}

/** Numbered lines, scrolled to the quote, or else to the lines that are cited. */
export function Lines({ excerpt, atEnd }: { excerpt: Excerpt; atEnd: boolean }) {
  const { first, total, lines } = excerpt;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { current } = box;
    if (!current) return;
    const target = current.querySelector("mark") ?? current.querySelector<HTMLElement>(".cited");
    if (target) current.scrollTop = target.offsetTop - current.clientHeight / 2;
    else current.scrollTop = atEnd ? current.scrollHeight : 0;
  }, [excerpt]);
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

/** Only ever in an `img`, where an SVG runs no script and loads nothing. */
export const Images = ({ images }: { images: Image[] }) => (
  <>
    {images.map(({ url, caption }) => (
      <figure>
        {url && <img src={url} alt={caption} />}
        <figcaption class="muted">{caption}</figcaption>
      </figure>
    ))}
  </>
);
