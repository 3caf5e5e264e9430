// CSV as spreadsheets save it: in any encoding, with commas, semicolons or tabs, and with empty rows and columns.
import { CsvError, parse } from "csv-parse/sync";
import { plural } from "../../../core/util/text.js";
import { FileError, quoted } from "../read/problem.js";
import { fold } from "../read/spelling.js";
import type { Items } from "./each.js";

interface Row {
  cells: string[];
  line: number;
}

/** Excel may name its separator on the first line. Otherwise it is the commonest one in the header. */
function separatorOf(text: string): { delimiter: string; skipped: number } {
  const named = /^"?sep=(.)"?\n/i.exec(text)?.[1];
  if (named) return { delimiter: named, skipped: 1 };
  const header = /^.*\S.*$/m.exec(text.slice(0, 65_536).replace(/"[^"]*"/g, "x"))?.[0] ?? "";
  const [delimiter = ","] = [",", ";", "\t"].sort((a, b) => header.split(b).length - header.split(a).length);
  return { delimiter, skipped: 0 };
}

function rowsOf(text: string, file: string): Row[] {
  const { delimiter, skipped } = separatorOf(text);
  const rows: Row[] = [];
  let line = skipped + 1;
  try {
    parse(text, {
      delimiter,
      from_line: line,
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      on_record(record: string[], { lines }) {
        const cells = record.map((cell) => cell.trim());
        if (cells.some(Boolean)) rows.push({ cells, line });
        line = lines + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const open = error.code === "CSV_QUOTE_NOT_CLOSED";
    const message = open ? 'A quote opens in this row and never closes. Write a " inside quotes as "".' : error.message;
    throw new FileError({ file, line }, message);
  }
  return rows;
}

export function csvItems(text: string, file: string): Items {
  const [header, ...rows] = rowsOf(text, file);
  if (!header || rows.length === 0) {
    const message = "There are no rows. Name the columns in the first, and give each task a row below it.";
    throw new FileError({ file, line: header?.line ?? 1 }, message);
  }
  const names = header.cells.filter(Boolean);
  const seen = new Set<string>();
  const twice = names.find((name) => seen.size === seen.add(fold(name)).size);
  if (twice) throw new FileError({ file, line: header.line }, `Two columns are named ${quoted(twice)}. Rename one.`);

  const values = rows.map(({ cells, line }) => {
    if (cells.slice(header.cells.length).some(Boolean)) {
      const message = `This row has ${plural(cells.length, "cell")}, and the header has ${header.cells.length}. Put quotes around a cell that holds the separator.`;
      throw new FileError({ file, line }, message);
    }
    return new Map(header.cells.flatMap((name, at) => (name ? [[name, cells[at] ?? ""]] : [])));
  });
  return { names, values };
}
