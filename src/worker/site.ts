import type { Layer } from "../core/limits.js";
import type { Env } from "../core/places.js";
import type { Backend } from "../sandbox/sandbox.js";

/** What the operator of a shared worker allows. No job can exceed it. */
export interface Fleet {
  hosts: string[];
  variables: string[];
  /** The model endpoints that a run's config may name. */
  endpoints: string[];
  extensions: boolean;
}

/** The machine that a worker runs on. */
export interface Site {
  backend: Backend | Promise<Backend>;
  home: string;
  env: Env;
  /** Absent on the user's own machine. */
  fleet?: Fleet;
}

export const ceilingOf = ({ hosts, variables }: Fleet): Layer => ({
  kind: "worker",
  from: "the worker",
  network: hosts,
  env: variables,
});
