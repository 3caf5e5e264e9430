// Sends a run's spans from its archive. The journal is the queue, so a slow collector holds up nothing and fills no memory.
import { setTimeout as sleep } from "node:timers/promises";
import { ExportResultCode } from "@opentelemetry/core";
import type { ReadableSpan, SpanExporter } from "@opentelemetry/sdk-trace";
import type { Run } from "../../core/protocol/run.js";
import { unlessAborted } from "../../core/util/abort.js";
import { codeOf, messageOf } from "../../core/util/errors.js";
import { type Env, variable } from "../../core/util/places.js";
import { openExporter } from "./exporter.js";
import { capturesContent } from "./settings.js";
import type { TraceSource } from "./source.js";
import { Spans } from "./spans.js";
import { tracerFor } from "./tracer.js";

const BATCH_SPANS = 256;
const PAUSE_MS = { usual: 1000, failed: 5000 };
/** Once the run has ended: how long one batch may take, and all that are left. */
const GRACE_MS = { batch: 1500, all: 10_000 };

/** Resolves when `ending` has aborted and all is sent. Rejects if the collector has not taken it all by then. */
export async function sendTrace(env: Env, archive: TraceSource, run: Run, ending: AbortSignal): Promise<void> {
  const inherited = { traceparent: variable(env, "TRACEPARENT"), tracestate: variable(env, "TRACESTATE") };
  const mark = archive.traceMark() ?? { ...inherited, sent: 0 };
  archive.saveTraceMark(mark);
  const record = tracerFor(run, mark, env);
  if (!record) return;

  const exporter = new RetryingExporter(await openExporter(env), ending);
  const [journal, spans] = [archive.journal(), new Spans(run, capturesContent(env))];
  const batch: ReadableSpan[] = [];
  let read = 0;
  async function flush(): Promise<void> {
    if (batch.length === 0) return;
    await exporter.deliver(batch.splice(0));
    archive.saveTraceMark({ ...mark, sent: read });
  }

  try {
    for (let last = false; !last; await pause(PAUSE_MS.usual, ending)) {
      last = ending.aborted;
      for (const entries of journal.read())
        for (const entry of entries) {
          const ended = spans.add(entry);
          // What an earlier host sent is folded too, for the spans that it left open.
          if (++read > mark.sent) batch.push(...ended.flatMap(record));
          if (batch.length >= BATCH_SPANS) await flush();
        }
      await flush();
    }
  } finally {
    exporter.close();
  }
}

const pause = (ms: number, signal: AbortSignal) => sleep(ms, undefined, { signal }).catch(() => {});

/** Retries for as long as the run goes on, and only briefly after. */
class RetryingExporter {
  #endedAt?: number;

  constructor(
    private readonly exporter: SpanExporter,
    private readonly ending: AbortSignal,
  ) {}

  async deliver(spans: ReadableSpan[]): Promise<void> {
    for (;;) {
      const last = this.ending.aborted;
      const failure = await this.#attempt(spans);
      if (!failure) return;
      if (last) throw new Error(`The collector did not take it (${codeOf(failure) ?? messageOf(failure)}).`);
      await pause(PAUSE_MS.failed, this.ending);
    }
  }

  close(): void {
    this.exporter.shutdown().catch(() => {});
  }

  /** Gives the exporter's error, if it has one. Rejects when the time is up. */
  async #attempt(spans: ReadableSpan[]): Promise<Error | undefined> {
    const timeout = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const countDown = () => {
      this.#endedAt ??= Date.now();
      const left = Math.min(GRACE_MS.batch, this.#endedAt + GRACE_MS.all - Date.now());
      const late = new Error("The collector did not take it in time. Check OTEL_EXPORTER_OTLP_ENDPOINT.");
      timer = setTimeout(() => timeout.abort(late), Math.max(0, left));
    };
    const exporting = new Promise<Error | undefined>((resolve) =>
      this.exporter.export(spans, ({ code, error = new Error("refused") }) =>
        resolve(code === ExportResultCode.SUCCESS ? undefined : error),
      ),
    );
    if (this.ending.aborted) countDown();
    else this.ending.addEventListener("abort", countDown);
    return unlessAborted(exporting, timeout.signal).finally(() => {
      clearTimeout(timer);
      this.ending.removeEventListener("abort", countDown);
    });
  }
}
