import { messageOf } from "../../../core/util/errors.js";

export interface Finding {
  name: string;
  /** `failed`: runs cannot work until it is mended. */
  state: "ok" | "warning" | "failed";
  /** What was found, or the cause and the cure. */
  detail: string;
  /** The end of a command's output. */
  output?: string;
}

export const ok = (name: string, detail: string): Finding => ({ name, state: "ok", detail });

export const warning = (name: string, detail: string): Finding => ({ name, state: "warning", detail });

export const failed = (name: string, cause: unknown): Finding => ({ name, state: "failed", detail: messageOf(cause) });
