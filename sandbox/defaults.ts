// What is the same inside every sandbox, whichever backend made it.

import { IDENTITY } from "../core/git/git.js";
import type { Resources } from "../core/protocol/config.js";
import type { BackendName, SandboxPlan } from "./sandbox.js";

/** On remote workers and in Docker these never vary, so that a task can move between workers. */
export const FIXED_ROOT = "/cordon/workspace";
export const FIXED_HOME = "/cordon/home";

/** The workspace's path inside. On the user's own machine, bubblewrap keeps the checkout's, which virtualenvs rely on. */
export const workspaceRoot = (backend: BackendName, local: SandboxPlan["local"]): string =>
  backend === "bubblewrap" && local ? local.checkout : FIXED_ROOT;

export const PROXY_PORT = 3128;
/** Where an external engine finds its model and Cordon's tools. */
export const GATEWAY_PORT = 3129;

/** Each port on which a sandbox's relay listens, with what takes its connections. */
export const relayedPorts = ({ proxy, ports }: Pick<SandboxPlan, "proxy" | "ports">) =>
  Object.entries({ ...ports, ...(proxy && { [PROXY_PORT]: proxy }) }).map(([port, accept]) => ({
    port: Number(port),
    accept,
  }));

export const MB = 1024 * 1024;
export const DEFAULT_RESOURCES = { memoryMb: 8192, processes: 4096, diskMb: 32_768 } satisfies Resources;

/** For all of a task's processes together. Its shells need some, so less than 32 MB is raised. */
export const memoryBytes = ({ memoryMb = DEFAULT_RESOURCES.memoryMb }: Resources): number =>
  Math.round(Math.max(memoryMb, 32) * MB);
/** The kernel gives no smaller share of a processor. */
export const LEAST_CPUS = 0.01;

/** `NO_COLOR` or a dumb terminal would fail suites that test colours or line editing. Escapes are stripped from output. */
const NO_TERMINAL = { TERM: "xterm", PAGER: "cat", GIT_PAGER: "cat", GIT_EDITOR: "true" };
const NO_PROMPTS = { GIT_TERMINAL_PROMPT: "0", DEBIAN_FRONTEND: "noninteractive" };
const NO_NOTICES = { npm_config_update_notifier: "false", PIP_DISABLE_PIP_VERSION_CHECK: "1" };
/** With these, package managers use their caches, where they would otherwise fail or retry for minutes. */
const OFFLINE = {
  UV_OFFLINE: "1",
  PIP_NO_INDEX: "1",
  CARGO_NET_OFFLINE: "true",
  GOPROXY: "off",
  npm_config_offline: "true",
  MAVEN_ARGS: "--offline",
  COMPOSER_DISABLE_NETWORK: "1",
};
const AUTHOR = {
  GIT_AUTHOR_NAME: IDENTITY.name,
  GIT_AUTHOR_EMAIL: IDENTITY.email,
  GIT_COMMITTER_NAME: IDENTITY.name,
  GIT_COMMITTER_EMAIL: IDENTITY.email,
};

/** The variables that every command gets, granted ones last. `HOME` and `PATH` are the backend's to set. */
export function commandVariables({ env, proxy }: Pick<SandboxPlan, "env" | "proxy">): Record<string, string> {
  return {
    LANG: "C.UTF-8",
    SHELL: "/bin/sh",
    ...NO_TERMINAL,
    ...NO_PROMPTS,
    ...NO_NOTICES,
    ...AUTHOR,
    ...(proxy ? proxyVariables() : OFFLINE),
    ...env,
  };
}

function proxyVariables(): Record<string, string> {
  const url = `http://127.0.0.1:${PROXY_PORT}`;
  // A task's own servers are on the sandbox's loopback, which the proxy cannot reach.
  const loopback = "localhost,127.0.0.1,::1";
  const lower = { http_proxy: url, https_proxy: url, no_proxy: loopback };
  // Since version 2, Yarn reads only its own.
  const yarn = { YARN_HTTP_PROXY: url, YARN_HTTPS_PROXY: url };
  return { ...lower, ...yarn, HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: loopback, NODE_USE_ENV_PROXY: "1" };
}
