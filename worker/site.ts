import type { Env } from "../core/util/places.js";
import type { Backend } from "../sandbox/sandbox.js";
import type { Fleet } from "./fleet.js";

/** The machine that a worker runs on. */
export interface Site {
  backend: Backend | Promise<Backend>;
  home: string;
  env: Env;
  /** Absent on the user's own machine. */
  fleet?: Fleet;
}
