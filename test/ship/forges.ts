// A real git remote, with stand-ins on this machine for the APIs that the real `gh` and `glab` call.

import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** Gives git's commands on the remote. Its address is that of SSH, and the "connection" is a local shell. */
export function addRemote(w, host: string) {
  const bare = join(w.root, "acme", "app.git");
  w.git("init", "--quiet", "--bare", "--initial-branch=main", bare);
  w.git("remote", "add", "origin", `git@${host}:acme/app.git`);
  const settings = {
    "core.sshCommand": `sh -c 'cd ${w.root} && eval "$2"' -`,
    "ssh.variant": "simple",
    "user.name": "Ada",
    "user.email": "ada@example.com",
  };
  for (const setting of Object.entries(settings)) w.git("config", ...setting);
  w.git("push", "--quiet", "origin", "main");
  return (...args: string[]) => w.git("--git-dir", bare, ...args);
}

/** `answer` gives the JSON for a request, or nothing for a 404. */
async function serve(place, answer) {
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const found = answer(`${request.method} ${decodeURIComponent(request.url)}`, body ? JSON.parse(body) : {});
    response.writeHead(found ? 200 : 404, { "content-type": "application/json" });
    response.end(JSON.stringify(found ?? { message: "404 Not Found" }));
  });
  onTestFinished(() => void server.close());
  await once(server.listen(place), "listening");
  return server.address();
}

export async function gitHub(w) {
  const state = { requests: [], issue: {}, reviews: [], comments: [], onLines: [], checks: [] };
  const url = "https://github.test/acme/app/pull/1";
  const owner = { login: "acme" };
  const nodes = (list) => ({ nodes: list, pageInfo: { hasNextPage: false } });
  const rollup = () => nodes([{ commit: { statusCheckRollup: { contexts: nodes(state.checks) } } }]);
  const open = () =>
    state.requests.map((one) => ({
      ...{ id: "P1", number: 1, url, state: "OPEN", headRepositoryOwner: owner, ...one },
      ...{ reviews: nodes(state.reviews), comments: nodes(state.comments), statusCheckRollup: rollup() },
    }));
  const socket = join(w.root, "github.sock");
  await serve(socket, (route, { query = "", variables, body }) => {
    if (route.startsWith("PATCH")) return Object.assign(state.requests[0], { body });
    if (route.includes("/pulls/1/comments")) return state.onLines;
    if (!route.endsWith("/graphql")) return undefined;
    if (query.includes("CommentsFor")) return { data: { node: { comments: nodes(state.comments) } } };
    if (query.includes("createPullRequest")) state.requests.push(variables.input);
    const about = { id: "R1", name: "app", owner, viewerPermission: "ADMIN", defaultBranchRef: { name: "main" } };
    const issue = { __typename: "Issue", ...state.issue, comments: nodes(state.comments) };
    const repository = { ...about, hasIssuesEnabled: true, issue, pullRequests: nodes(open()) };
    return {
      data: query.includes("repo_000")
        ? { repo_000: about }
        : { repository, createPullRequest: { pullRequest: { id: "P1", url } } },
    };
  });
  w.write({ ".config/gh/config.yml": `http_unix_socket: ${socket}\n` }, w.home);
  Object.assign(w.env, { GH_HOST: "github.test", GH_ENTERPRISE_TOKEN: "made-up-token", GH_NO_UPDATE_NOTIFIER: "1" });
  return { state, url, remote: addRemote(w, "github.test") };
}

export async function gitLab(w, routes) {
  const posted = [];
  const request = { iid: 1, web_url: "https://gitlab.test/acme/app/-/merge_requests/1" };
  const { port } = await serve({ host: "127.0.0.1", port: 0 }, (route, body) => {
    const [method, path] = route.replace("/api/v4/projects/acme/app/", "").replace(/\?.*/, "").split(" ");
    if (method !== "GET") return posted.push({ method, ...body }) && request;
    return path === "merge_requests" ? posted.slice(0, 1).map(() => request) : routes[path];
  });
  const host = `{ api_host: "127.0.0.1:${port}", api_protocol: http, token: made-up-token }`;
  const file = join(w.home, ".config/glab-cli/config.yml");
  w.write({ [file]: `check_update: false\ntelemetry: false\nhosts: { gitlab.test: ${host} }\n` }, "/");
  chmodSync(file, 0o600);
  Object.assign(w.env, { GITLAB_HOST: "gitlab.test" });
  return { posted, url: request.web_url, remote: addRemote(w, "gitlab.test") };
}
