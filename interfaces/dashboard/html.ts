// The one document, served or saved. Its script and styles are inline, and its policy allows those two and no more.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { messageOf } from "../../core/util/errors.js";
import { packagePath } from "../../core/util/places.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import type { Snapshot } from "./data.js";
import { RunReader } from "./reader.js";
import { RunResources } from "./resources.js";

const ICON = encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><rect x="2" y="2" width="16" height="16" rx="5" fill="none" stroke="#6366f1" stroke-width="2.4"/><circle cx="10" cy="10" r="3" fill="#6366f1"/></svg>',
);

const asset = (name: string) => readFileSync(packagePath("dist", "dashboard", name), "utf8");
const hashOf = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

/** With a snapshot, the page reads that and may connect to nothing. */
export function renderPage(snapshot?: Snapshot): { html: string; policy: string } {
  const [script, styles] = [asset("page.js"), asset("page.css")];
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(styles)}`,
    "img-src data:",
    `connect-src ${snapshot ? "'none'" : "'self'"}`,
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join("; ");
  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Cordon</title>
<link rel="icon" href="data:image/svg+xml,${ICON}">
<style>${styles}</style>
</head>
<body>
<noscript>This page needs JavaScript. A CI server that forbids it lets you download the file and open that.</noscript>
${snapshot ? `<script type="application/json" id="snapshot">${safeJson(snapshot)}</script>` : ""}
<script>${script}</script>
</body>
</html>
`;
  return { html, policy };
}

/**
 * JSON that is safe inside a script element. Characters that could hide or reorder part of a command or a diff are
 * spelled out, since people approve what they read here.
 */
export const safeJson = (value: unknown): string =>
  JSON.stringify(value, (_, part) => (typeof part === "string" ? showControls(part) : part)).replaceAll("<", "\\u003c");

const showControls = (text: string): string =>
  text
    .replaceAll("\r\n", "\n")
    .replace(/(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) =>
      char === "\r" ? "␍" : `‹U+${char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`,
    );

/** The real error would name folders of this machine. */
const UNREADABLE = "This could not be read when the page was saved: the run's repository or archive was incomplete.";

/** A run as one self-contained page. */
export async function snapshotPage(context: ProcessContext, task: string): Promise<string> {
  const reader = new RunReader(await findRun(context, task)).advance();
  const paths = reader.overview().rows.flatMap(({ id }) => {
    const claims = [...reader.history(id).claims.keys()].map((key) => `claim/${id}/${key}`);
    return [`detail/${id}`, `diff/${id}`, ...claims];
  });
  const snapshot: Snapshot = { run: reader.view.root.id, task, resources: {} };
  const errors = new Set<string>();
  const explain = (error: unknown) => {
    errors.add(messageOf(error));
    return UNREADABLE;
  };
  const resources = new RunResources(context, reader, explain);
  try {
    for (const path of ["overview", ...paths]) {
      snapshot.resources[path] = await resources.get(path).then(
        (value) => ({ value }),
        (error: unknown) => ({ error: explain(error) }),
      );
    }
  } finally {
    await resources.close();
  }
  for (const message of errors) context.notify(`The page is incomplete. ${message}`);
  return renderPage(snapshot).html;
}
