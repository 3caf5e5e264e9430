import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export type Env = Readonly<Record<string, string | undefined>>;

/** A variable's value, unless it is blank. */
export const variable = (env: Env, name: string | undefined): string | undefined =>
  (name && Object.hasOwn(env, name) && env[name]?.trim()) || undefined;

export const isOn = (env: Env, name: string): boolean => /^(1|true|yes|on)$/i.test(variable(env, name) ?? "");

export const userHome = (env: Env): string => env.HOME || homedir();

/** Where all of Cordon's state lives: run archives, caches, trust and memory. */
export function stateHome(env: Env): string {
  if (env.CORDON_HOME) return resolve(env.CORDON_HOME);
  return join(env.XDG_STATE_HOME || join(userHome(env), ".local", "state"), "cordon");
}

/** A file that ships with Cordon. Sources and bundles lie at different depths, so the root is searched for. */
export function packagePath(...parts: string[]): string {
  let folder = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(folder, "package.json")) && folder !== dirname(folder)) folder = dirname(folder);
  return join(folder, ...parts);
}

export const packageVersion = (): string => JSON.parse(readFileSync(packagePath("package.json"), "utf8")).version;

/** Who is at work: in CI, whoever set the job off. */
export const userName = (env: Env): string | undefined =>
  env.GITHUB_ACTOR || env.GITLAB_USER_LOGIN || env.USER || env.LOGNAME || undefined;
