// The globals of a workflow's script. `install` is run from its own source text inside the WebAssembly engine, so it
// can use nothing else of this module. The script can tamper with all of it, and the worker trusts nothing that it emits.

type Step = (...values: unknown[]) => unknown;

type Handler<Given, Result> = ((given: Given) => Result | PromiseLike<Result>) | null;

export interface Host {
  emit(json: string): void;
  /** Compiles a script. Undefined if there is none of that name. */
  load(name: string): Step | undefined;
}

export interface Start {
  main: string;
  args: unknown;
  job: object;
  /** The run's limit in tokens, if it has one. */
  total: number | null;
}

/** `tokens` is what it takes from the budget. */
export interface Settled {
  id: number;
  value?: unknown;
  error?: string;
  tokens?: number;
}

/** Starts the main script, and gives the function that takes each `Settled` as JSON. */
export function install(emit: Host["emit"], load: Host["load"], start: string): (settled: string) => void {
  const { main, args, job, total }: Start = JSON.parse(start);
  const open = new Map<number, (settled: Settled) => void>();
  let [calls, spent] = [0, 0];
  let currentPhase: string | undefined;

  const tell = (message: object) => emit(JSON.stringify(message));
  const asText = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value) ?? String(value)));
  const faultOf = (error: unknown) =>
    error instanceof Error ? { text: String(error), stack: error.stack } : { text: asText(error) };

  // A rejection is a fault for as long as nothing handles it.
  let [rejections, watching] = [0, false];
  class Watched<Value> extends Promise<Value> {
    #handled = false;
    #rejection?: number;

    constructor(...executor: ConstructorParameters<typeof Promise<Value>>) {
      super(...executor);
      // Watching makes one more promise, which must not be watched in turn.
      if (watching) return;
      watching = true;
      try {
        super.then(undefined, (error) => {
          if (this.#handled) return;
          this.#rejection = rejections++;
          tell({ kind: "fault", rejection: this.#rejection, ...faultOf(error) });
        });
      } finally {
        watching = false;
      }
    }

    // biome-ignore lint/suspicious/noThenProperty: it is a promise
    override then<A, B>(fulfilled?: Handler<Value, A>, rejected?: Handler<unknown, B>): Promise<A | B> {
      if (!this.#handled && this.#rejection !== undefined) tell({ kind: "handled", rejection: this.#rejection });
      this.#handled = true;
      return super.then(fulfilled, rejected);
    }
  }
  Object.assign(globalThis, { Promise: Watched });

  function call(kind: string, input: object): Promise<unknown> {
    // It is made now, while the stack still shows the script's line.
    const refusal = new Error();
    const id = calls++;
    tell({ kind: "call", id, call: { kind, ...input }, phase: currentPhase });
    return new Promise((resolve, reject) =>
      open.set(id, ({ value, error }) =>
        error === undefined ? resolve(value) : reject(Object.assign(refusal, { message: error })),
      ),
    );
  }

  async function orNull(step: () => unknown): Promise<unknown> {
    try {
      return await step();
    } catch (error) {
      tell({ kind: "fault", ...faultOf(error) });
      return null;
    }
  }

  function parallel(steps: Step[]): Promise<unknown[]> {
    if (Array.isArray(steps) && steps.every((step) => typeof step === "function"))
      return Promise.all(steps.map(orNull));
    throw new TypeError("parallel takes a list of functions, such as [() => agent(prompt)].");
  }

  const pipeline = (items: unknown[], ...stages: Step[]) =>
    parallel(
      Array.from(items, (item, index) => async () => {
        let value = item;
        for (const stage of stages) value = await stage(value, item, index);
        return value;
      }),
    );

  function run(name: unknown, given: unknown, workflow: Step): unknown {
    if (typeof name !== "string")
      throw new TypeError('workflow takes a name, and no scriptPath. Save the script as workflows/x.js, and pass "x".');
    const script = load(name);
    if (script) return script(given, workflow);
    throw new Error(`There is no workflow ${name}. Write its name out in the script, so that it is sent along.`);
  }

  const refuse = (why: string) => () => {
    throw new Error(why);
  };
  const unrepeatable = (name: string) =>
    refuse(`${name} would differ when the script is resumed. Pass the value in args.`);
  const clock = Object.assign(Date, { now: unrepeatable("Date.now()") });
  const log = (...parts: unknown[]) => tell({ kind: "log", text: parts.map(asText).join(" ") });
  const idOf = (report?: { id: string }) => (report === undefined ? undefined : (report?.id ?? ""));

  Math.random = unrepeatable("Math.random()");
  Object.assign(globalThis, {
    Date: new Proxy(clock, {
      apply: unrepeatable("Date()"),
      construct: (target, parts) =>
        parts.length > 0 ? Reflect.construct(target, parts) : unrepeatable("new Date()")(),
    }),
    console: { log, info: log, warn: log, error: log },
    agent: (prompt: string, options = {}) => call("agent", { prompt, options }),
    attempt: (prompt: string, options = {}) => call("attempt", { prompt, options }),
    merge: (report: { id: string }) => call("merge", { child: idOf(report) }),
    diff: (report?: { id: string }) => call("diff", { child: idOf(report) }),
    check: (command?: string, report?: { id: string }) => call("check", { command, child: idOf(report) }),
    ask: (question: string, text = "") => call("ask", { question, text }),
    stop(ending: object) {
      tell({ kind: "stop", ending });
      return new Promise(() => {});
    },
    phase(title: unknown) {
      currentPhase = asText(title);
      tell({ kind: "phase", text: currentPhase });
    },
    budget: { total, spent: () => spent, remaining: () => Math.max(0, (total ?? Number.POSITIVE_INFINITY) - spent) },
    ...{ job, log, parallel, pipeline },
  });

  const promised =
    (step: Step): Step =>
    (...values) =>
      new Promise((resolve) => resolve(step(...values)));
  const nested = promised((name, given) => run(name, given, promised(refuse("workflow() nests only one level deep."))));
  Promise.resolve()
    .then(() => run(main, args, nested))
    .then((value) => tell({ kind: "return", value }))
    .catch((error) => tell({ kind: "throw", ...faultOf(error) }));

  return (json) => {
    const settled: Settled = JSON.parse(json);
    spent += settled.tokens ?? 0;
    open.get(settled.id)?.(settled);
    open.delete(settled.id);
  };
}
