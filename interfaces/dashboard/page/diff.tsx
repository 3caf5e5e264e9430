import type { FileDiff, Row } from "../data.js";
import { figure } from "./format.js";
import { useResource } from "./loading.js";
import { Await, Collapsible, Empty, Paged, Prose } from "./parts.js";

/** Longer files, and later ones, start closed. */
const OPEN = { lines: 400, files: 10 };
const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

export function Diff({ row: { id, version } }: { row: Row }) {
  const list = (files: FileDiff[]) => (
    <div class="diff">
      {files.length === 0 && <Empty>It has changed no file.</Empty>}
      <Paged items={files} size={100}>
        {(file, index) => (
          <File key={file.path} {...file} open={index < OPEN.files && file.lines.length <= OPEN.lines} />
        )}
      </Paged>
    </div>
  );
  return <Await loaded={useResource(id, `diff/${id}`, version)}>{list}</Await>;
}

function File({ path, change, added, removed, lines, notes, open }: FileDiff & { open: boolean }) {
  const head = (
    <>
      <code>{path}</code>
      {change !== "changed" && <span class="tag">{change}</span>}
      <span class="number">
        <span class="good">+{figure(added)}</span> <span class="bad">−{figure(removed)}</span>
      </span>
    </>
  );
  return (
    <Collapsible class="card file" head={head} open={open}>
      {() => (
        <>
          <Hunks lines={lines} />
          {notes.map((text) => (
            <p key={text} class="foot muted">
              <Prose text={text} />
            </p>
          ))}
        </>
      )}
    </Collapsible>
  );
}

function Hunks({ lines }: { lines: string[] }) {
  let [before, after] = [0, 0];
  const rows = lines.map((line) => {
    const sign = line.charAt(0);
    const [, from, to] = /^@@ -(\d+)\S* \+(\d+)/.exec(line) ?? [];
    if (from && to) [before, after] = [Number(from), Number(to)];
    const isText = LINE_CLASSES[sign] !== "hunk";
    return (
      <div class={LINE_CLASSES[sign]}>
        <i>{isText && sign !== "+" && before++}</i>
        <i>{isText && sign !== "-" && after++}</i>
        <i>{isText && sign}</i>
        <span>{isText ? line.slice(1) : line}</span>
      </div>
    );
  });
  return <div class="hunks">{rows}</div>;
}
