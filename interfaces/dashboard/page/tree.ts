// Lays the task tree out as a list.
import type { Row } from "../data.js";

export interface Branch {
  row: Row;
  depth: number;
  /** Absent if it has no children to show. */
  open?: boolean;
  /** Of it and all beneath it. */
  usd: number;
}

/** With `matches`, only the tasks that match and those above them, whatever is closed. */
export function layOut(rows: Iterable<Row>, closed: ReadonlySet<string>, matches?: (row: Row) => boolean): Branch[] {
  const children = new Map<string | null, Row[]>();
  for (const row of rows) {
    const siblings = children.get(row.parent) ?? [];
    siblings.push(row);
    children.set(row.parent, siblings);
  }
  const visit = (row: Row, depth: number): { branches: Branch[]; usd: number } => {
    const visited = (children.get(row.id) ?? []).map((child) => visit(child, depth + 1));
    const below = visited.flatMap(({ branches }) => branches);
    const usd = visited.reduce((sum, child) => sum + child.usd, row.usd);
    if (matches && below.length === 0 && !matches(row)) return { branches: [], usd };
    const open = below.length > 0 ? matches !== undefined || !closed.has(row.id) : undefined;
    return { branches: [{ row, depth, open, usd }, ...(open ? below : [])], usd };
  };
  return (children.get(null) ?? []).flatMap((root) => visit(root, 0).branches);
}
