// GitHub, through `gh`.

import { z } from "zod";
import { messageOf } from "../../core/util/errors.js";
import { plural } from "../../core/util/text.js";
import { addressIn, type Command, type Forge, MOST_LOGS } from "./forge.js";

const Comment = z.object({
  author: z.object({ login: z.string() }).nullish(),
  authorAssociation: z.string(),
  body: z.string(),
});
type Comment = z.infer<typeof Comment>;

const LineComment = z.object({
  user: Comment.shape.author,
  author_association: z.string(),
  body: z.string(),
  path: z.string(),
  /** Null once the line has changed. */
  line: z.number().nullish(),
});

const Check = z.record(z.string(), z.unknown());
const GitHubIssue = Comment.pick({ author: true, body: true }).extend({
  title: z.string(),
  comments: z.array(Comment),
});
const GitHubRequest = z.object({
  url: z.string(),
  reviews: z.array(Comment),
  comments: z.array(Comment),
  statusCheckRollup: z.array(Check).nullable(),
});

export function gitHub(gh: Command, notify: (text: string) => void): Forge {
  /** Anyone can comment on a public repository, and must not steer its agents by that. */
  function fromMembers(comments: Comment[], also?: string): string[] {
    const written = comments.filter(({ body }) => body.trim());
    const kept = written.filter(
      ({ author, authorAssociation }) =>
        /^(OWNER|MEMBER|COLLABORATOR)$/.test(authorAssociation) || (also && author?.login === also),
    );
    if (kept.length < written.length)
      notify(`Left out: ${plural(written.length - kept.length, "comment")} from outside the repository's team.`);
    return kept.map(({ author, body }) => `${author?.login ?? "Someone"} wrote:\n${body}`);
  }

  /** The REST API, at or beneath a pull request. */
  function api(address: string, beneath: string, flags: string[], input?: string): Promise<string> {
    const { hostname, pathname } = new URL(address);
    return gh(
      ["api", `--hostname=${hostname}`, ...flags, `repos${pathname.replace(/\/pull\/(\d+)$/, "/pulls/$1")}${beneath}`],
      input,
    );
  }

  async function describeFailure({ name, context, detailsUrl, description }: z.infer<typeof Check>): Promise<string> {
    const job = /\/actions\/runs\/\d+\/jobs?\/(\d+)/.exec(String(detailsUrl))?.[1];
    // A log may have expired, and the check's name is still worth having.
    const log = job && (await gh(["run", "view", "--job", job, "--log-failed"]).catch(() => ""));
    return `The check ${name ?? context} fails.\n${log?.slice(-MOST_LOGS.characters) || description || ""}`;
  }

  return {
    async publish({ branch, target, title, body, draft }) {
      const create = [
        "pr",
        "create",
        `--head=${branch}`,
        `--base=${target}`,
        `--title=${title}`,
        ...(draft ? ["--draft"] : []),
      ];
      try {
        return addressIn(await gh([...create, "--body-file", "-"], body));
      } catch (error) {
        if (!messageOf(error).includes("already exists")) throw error;
        const address = addressIn(messageOf(error));
        // `gh pr edit` also reads the request's projects, which the usual token may not.
        await api(address, "", ["--method=PATCH", "--input=-"], JSON.stringify({ body }));
        return address;
      }
    },
    async issue(number) {
      const answer = await gh(["issue", "view", String(number), "--json", "title,body,author,comments"]);
      const { title, body, author, comments } = GitHubIssue.parse(JSON.parse(answer));
      return [title, body, ...fromMembers(comments, author?.login)].join("\n\n");
    },
    async feedback(branch) {
      const answer = await gh(["pr", "view", branch, "--json", "url,reviews,comments,statusCheckRollup"]);
      const { url, reviews, comments, statusCheckRollup } = GitHubRequest.parse(JSON.parse(answer));
      const lines = await api(url, "/comments", ["--paginate", "--jq", ".[] | tojson"]);
      const onLines = lines
        .split("\n")
        .filter(Boolean)
        .map((line) => LineComment.parse(JSON.parse(line)))
        .filter(({ line }) => line)
        .map((one) => ({
          author: one.user,
          authorAssociation: one.author_association,
          body: `On ${one.path}:${one.line}: ${one.body}`,
        }));
      const failing = (statusCheckRollup ?? []).filter(({ conclusion, state }) =>
        /^(FAILURE|TIMED_OUT|ERROR)$/.test(String(conclusion || state)),
      );
      return [
        ...fromMembers([...reviews, ...onLines, ...comments]),
        ...(await Promise.all(failing.slice(0, MOST_LOGS.count).map(describeFailure))),
      ];
    },
  };
}
