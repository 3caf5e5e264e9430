// A root task has its run's id, and a child has its parent's id, a dot and a name. So an id tells its whole lineage.
import { customAlphabet } from "nanoid";
import * as z from "zod";

const letters = "abcdefghjkmnpqrstuvwxyz";
const [first, rest] = [customAlphabet(letters, 1), customAlphabet(`${letters}23456789`, 7)];

export const newRunId = (): string => first() + rest();

export const RunId = z.string().regex(/^[a-z][a-z0-9]{7}$/);
export const TaskId = z.string().regex(/^[a-z][a-z0-9]{7}(\.[\w-]{1,80}){0,32}$/);

/** An agent's child is named by the number of the receipt that started it, so starting it twice is harmless. */
export const childId = (parent: string, name: string): string => `${parent}.${name}`;

export const runOf = (task: string): string => task.split(".", 1)[0] ?? task;

export const parentOf = (task: string): string | null =>
  task.includes(".") ? task.slice(0, task.lastIndexOf(".")) : null;

/** The root first, the task itself last. */
export const lineageOf = (task: string): string[] =>
  task.split(".").map((_, index, parts) => parts.slice(0, index + 1).join("."));

/** Whether `task` is `top` or lies beneath it. */
export const isWithin = (task: string, top: string): boolean => task === top || task.startsWith(`${top}.`);

export const questionId = (task: string, number: number): string => `${task}@${number}`;

export const askerOf = (question: string): string => question.split("@", 1)[0] ?? question;
