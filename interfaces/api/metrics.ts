// What a shared worker has done, in Prometheus's text format.
import type { Fleet } from "../../core/store/store.js";
import type { ActivationRecord } from "../../worker/activation.js";

/** Values by the value of a metric's one label. */
type Series = Map<string, number>;

const add = (series: Series, key: string, amount: number) => series.set(key, (series.get(key) ?? 0) + amount);

export class Metrics {
  readonly #activations: Series = new Map();
  readonly #usd: Series = new Map();
  readonly #tokens: Series = new Map();

  count({ outcome, owner = "", usd, inputTokens, outputTokens }: ActivationRecord): void {
    add(this.#activations, outcome, 1);
    add(this.#usd, owner, usd);
    add(this.#tokens, "input", inputTokens);
    add(this.#tokens, "output", outputTokens);
  }

  /** `fleet` is absent while Redis is out of reach. */
  render(worker: { ready: boolean; slots: number; busy: number }, fleet?: Fleet): string {
    const lines = [
      gauge("worker_ready", "1 while it reaches Redis and is not draining.", Number(worker.ready)),
      gauge("worker_slots", "How many tasks it can run at once.", worker.slots),
      gauge("worker_busy_slots", "How many it is running.", worker.busy),
      counter("worker_activations_total", "Activations that have ended.", "outcome", this.#activations),
      counter("worker_cost_usd_total", "What those have cost, in dollars.", "owner", this.#usd),
      counter("worker_tokens_total", "The tokens that those have used.", "direction", this.#tokens),
      fleet ? gauge("fleet_queued_tasks", "Tasks that wait for a slot on any worker.", fleet.queued) : [],
      fleet ? gauge("fleet_cost_today_usd", "What all runs have cost since midnight UTC.", fleet.usdToday) : [],
    ];
    return `${lines.flat().join("\n")}\n`;
  }
}

const heading = (name: string, type: string, help: string) => [
  `# HELP cordon_${name} ${help}`,
  `# TYPE cordon_${name} ${type}`,
];

const gauge = (name: string, help: string, value: number) => [
  ...heading(name, "gauge", help),
  `cordon_${name} ${value}`,
];

const counter = (name: string, help: string, label: string, series: Series) => [
  ...heading(name, "counter", help),
  ...Array.from(series, ([key, value]) => `cordon_${name}{${label}="${escaped(key)}"} ${value}`),
];

const escaped = (text: string) => text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
