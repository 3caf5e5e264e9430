// What the model was given: tokens by layer at each request, and where they came from.
import { useState } from "preact/hooks";
import type { ContextLayer } from "../../../core/protocol/events.js";
import type { Context } from "../data.js";
import { compact, dollars, duration, figure, percent, ticks } from "./format.js";
import { Empty, Paged, Section } from "./parts.js";

export function ContextView({ context }: { context: Context }) {
  const [picked, pick] = useState<number>();
  const at = picked ?? context.requests.length - 1;
  const request = context.requests[at];
  if (!request) return <Empty>It has made no request to a model.</Empty>;
  const { layers, time, measured, cached, usd } = request;
  const sources = context.sources.filter(({ from, until = at + 1 }) => from <= at && at < until);
  const largest = Math.max(...sources.map(({ tokens }) => tokens));
  return (
    <div class="context split">
      <div>
        <Section title="Estimated tokens in each request">
          <Chart context={context} at={at} pick={pick} />
        </Section>
        <dl class="figures layers">
          {LAYERS.map((layer) => (
            <div key={layer}>
              <dt>
                <span class={`swatch ${layer}`} /> {layer}
              </dt>
              <dd>{figure(layers[layer])}</dd>
            </div>
          ))}
        </dl>
      </div>
      <aside>
        <h3>Manifest of request {at + 1}</h3>
        <p class="facts">
          <span>at {duration(time)}</span>
          <span>{measured ? `${figure(measured)} tokens counted` : `about ${figure(totalOf(layers))} tokens`}</span>
          {cached ? <span>{figure(cached)} from the cache</span> : null}
          {usd !== undefined && <span>{dollars(usd)}</span>}
        </p>
        <div class="manifest">
          <Paged items={sources} size={50}>
            {({ layer, source, tokens, cut }) => (
              <div>
                <code class="clipped" title={source}>
                  {source}
                </code>
                <span class="muted">{cut ? <span class="pill warn">{figure(cut)} cut</span> : layer}</span>
                <span class={`swatch ${layer}`} style={{ width: percent(tokens, largest) }} />
                <span class="number">{figure(tokens)}</span>
              </div>
            )}
          </Paged>
        </div>
        <p class="muted">The rest of the history is the model's replies and the results of its calls.</p>
        {context.compactions.length > 0 && (
          <Section title="Compactions">
            {context.compactions.map(({ request, kind, before, after }) => (
              <p>
                A {kind} after request {request} took {figure(before)} tokens to {figure(after)}.
              </p>
            ))}
          </Section>
        )}
      </aside>
    </div>
  );
}

type Layers = Record<ContextLayer, number>;

/** From the bottom. */
const LAYERS: ContextLayer[] = ["instructions", "catalog", "history", "additions"];

const totalOf = (layers: Layers, among = LAYERS): number => among.reduce((sum, name) => sum + layers[name], 0);

const FEWEST_COLUMNS = 8;

/** A stacked column for each request. Each layer is one path, however many requests there are. */
function Chart({ context, at, pick }: { context: Context; at: number; pick(request: number): void }) {
  const { requests, compactions } = context;
  const columns = Math.max(requests.length, FEWEST_COLUMNS);
  const top = 1.12 * Math.max(1, ...requests.map(({ layers }) => totalOf(layers)));
  const gap = columns > 100 ? 0 : 0.14;
  const outline = (layer: ContextLayer, level: number) =>
    requests
      .map(({ layers }, x) => {
        const floor = top - totalOf(layers, LAYERS.slice(0, level));
        return `M${x + gap} ${floor}v${-layers[layer]}H${x + 1 - gap}V${floor}z`;
      })
      .join("");
  const go = (request: number) => pick(Math.max(0, Math.min(request, requests.length - 1)));
  const onKeyDown = (event: KeyboardEvent) => {
    const target = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: columns }[event.key];
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    go(target);
  };
  const point = ({ clientX, currentTarget }: { clientX: number; currentTarget: Element }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    go(Math.floor(((clientX - left) / width) * columns));
  };
  return (
    <div
      class="chart"
      role="slider"
      aria-label="Request"
      aria-valuemin={1}
      aria-valuemax={requests.length}
      aria-valuenow={at + 1}
      tabIndex={0}
      onKeyDown={onKeyDown}
      onPointerMove={point}
      onPointerDown={point}
    >
      {ticks(top, 4).map((tokens) => (
        <span key={tokens} class="level" style={{ bottom: percent(tokens, top) }} data-label={compact(tokens)} />
      ))}
      <span
        class="picked"
        style={{ left: percent(at, columns), width: percent(1, columns) }}
        data-label={figure(at + 1)}
      />
      <svg viewBox={`0 0 ${columns} ${top}`} preserveAspectRatio="none" aria-hidden="true">
        {LAYERS.map((layer, level) => (
          <path key={layer} class={layer} d={outline(layer, level)} />
        ))}
      </svg>
      {compactions.map(({ request, kind }) => (
        <span class="compaction" style={{ left: percent(request, columns) }} data-label={kind} />
      ))}
    </div>
  );
}
