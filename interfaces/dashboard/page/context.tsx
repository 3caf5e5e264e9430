// What the model was given: tokens by layer at each request, and where they came from.
import { useState } from "preact/hooks";
import type { Context } from "../data.js";
import { Chart, LAYERS, totalOf } from "./chart.js";
import { dollars, duration, figure, percent } from "./format.js";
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
