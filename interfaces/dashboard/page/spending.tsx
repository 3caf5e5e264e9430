// What runs have cost, day by day, and who spent it.
import { useState } from "preact/hooks";
import type { Stats, Totals } from "../data.js";
import { count, dollars, duration, figure, percent, ticks } from "./format.js";
import { readStats, usePoll } from "./loading.js";
import { Await, Empty, useTitle } from "./parts.js";

const PERIODS = [7, 30, 90];
const GROUPINGS = ["model", "agent", "user"];
const POLL_MS = 15_000;
/** The axis counts in these, since `ticks` gives whole numbers. */
const MILLS = 1000;

export function Spending() {
  const [period, setPeriod] = useState(30);
  useTitle("Spending");
  return (
    <>
      <header class="spread">
        <h1>Spending</h1>
        <Choice options={PERIODS} chosen={period} choose={setPeriod} label={(days) => `${days} days`} />
      </header>
      <Period key={period} days={lastDays(period)} />
    </>
  );
}

/** Their midnights, the oldest first. */
function lastDays(length: number): Date[] {
  const now = new Date();
  return Array.from(
    { length },
    (_, index) => new Date(now.getFullYear(), now.getMonth(), now.getDate() + 1 + index - length),
  );
}

const useStats = (since: number, by: string) =>
  usePoll(
    () => readStats(since, by),
    () => POLL_MS,
  );

function Period({ days }: { days: Date[] }) {
  const since = Number(days[0]);
  const [by, setBy] = useState("model");
  const view = ({ total, groups }: Stats) =>
    total.runs === 0 ? (
      <div class="card">
        <Empty>No run began in the last {days.length} days.</Empty>
      </div>
    ) : (
      <>
        <section class="card spending" aria-label="By day">
          <Figures {...total} />
          <Chart days={days} groups={groups} />
        </section>
        <section class="card spending" aria-label="By group">
          <Choice options={GROUPINGS} chosen={by} choose={setBy} label={(name) => `By ${name}`} />
          <Groups key={by} since={since} by={by} />
        </section>
      </>
    );
  return <Await loaded={useStats(since, "day")}>{view}</Await>;
}

const Choice = <T,>(props: { options: T[]; chosen: T; choose(option: T): void; label(option: T): string }) => (
  <div class="choice">
    {props.options.map((option) => (
      <button type="button" class="chip" aria-pressed={option === props.chosen} onClick={() => props.choose(option)}>
        {props.label(option)}
      </button>
    ))}
  </div>
);

const share = (part: number, whole: number): string => (whole > 0 ? `${Math.round((100 * part) / whole)}%` : "–");

const Figures = ({ usd, runs, runsCompleted, runsApplied, runMs, inputTokens, cacheReadTokens }: Totals) => (
  <dl class="figures">
    {Object.entries({
      Cost: dollars(usd),
      Runs: figure(runs),
      Completed: share(runsCompleted, runs),
      Applied: share(runsApplied, runs),
      Time: duration(runMs),
      "Cache hits": share(cacheReadTokens, inputTokens),
    }).map(([name, value]) => (
      <div key={name}>
        <dt>{name}</dt>
        <dd>{value}</dd>
      </div>
    ))}
  </dl>
);

const dayName = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }).format;

function Chart({ days, groups }: { days: Date[]; groups: Stats["groups"] }) {
  const byDay = new Map(groups.map((group) => [Number(new Date(`${group.key}T00:00`)), group]));
  const top = 1.12 * Math.max(0.01, ...groups.map(({ usd }) => usd));
  const labelEvery = Math.ceil(days.length / 5);
  return (
    <div class="chart">
      {ticks(top * MILLS, 4).map((mills) => (
        <span
          key={mills}
          class="level"
          style={{ bottom: percent(mills / MILLS, top) }}
          data-label={dollars(mills / MILLS)}
        />
      ))}
      <div class="days">
        {days.map((day, index) => {
          const { usd = 0, runs = 0 } = byDay.get(Number(day)) ?? {};
          const text = `${dayName(day)}: ${dollars(usd)}, ${count(runs, "run")}`;
          const label = (days.length - 1 - index) % labelEvery === 0 ? dayName(day) : undefined;
          return (
            <div key={text} role="img" aria-label={text} title={text} data-label={label}>
              {usd > 0 && <span style={{ height: percent(usd, top) }} />}
            </div>
          );
        })}
      </div>
    </div>
  );
}

function Groups({ since, by }: { since: number; by: string }) {
  const table = ({ total, groups }: Stats) => (
    <table>
      <thead>
        <tr>
          <th>{by}</th>
          <th class="wide" aria-label="Share of the cost" />
          <th class="number">Cost</th>
          <th class="number">Tasks</th>
          <th class="number wide">Completed</th>
          <th class="number wide">Sent back</th>
          <th class="number wide">Cache hits</th>
        </tr>
      </thead>
      <tbody>
        {groups.map(({ key, usd, tasks, completed, sentBack, inputTokens, cacheReadTokens }) => (
          <tr key={key}>
            <td>{key}</td>
            <td class="wide">
              <span class="meter">
                <span style={{ width: percent(usd, total.usd) }} />
              </span>
            </td>
            <td class="number">{dollars(usd)}</td>
            <td class="number">{figure(tasks)}</td>
            <td class="number wide">{share(completed, tasks)}</td>
            <td class="number wide">{share(sentBack, tasks)}</td>
            <td class="number wide">{share(cacheReadTokens, inputTokens)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
  return <Await loaded={useStats(since, by)}>{table}</Await>;
}
