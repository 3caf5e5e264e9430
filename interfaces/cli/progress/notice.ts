import { note } from "../output.js";

let show = note;

/** A line for the person, which must not tear a live view if one is up. */
export const notice = (text: string): void => show(text);

export function routeNotices(to: (text: string) => void = note): void {
  show = to;
}
