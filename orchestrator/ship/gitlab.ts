// GitLab, through `glab`.

import { z } from "zod";
import { UsageError } from "../../core/util/errors.js";
import { addressIn, type Command, type Forge, MOST_LOGS } from "./forge.js";

const Notes = z.array(
  z.object({
    author: z.object({ id: z.number(), username: z.string() }),
    body: z.string(),
    system: z.boolean(),
    resolved: z.boolean().nullish(),
    position: z.object({ new_path: z.string(), new_line: z.number().nullish() }).nullish(),
  }),
);
const Requests = z.array(z.object({ iid: z.number(), web_url: z.string() }));
const Jobs = z.array(z.object({ id: z.number(), name: z.string() }));
const GitLabIssue = z.object({
  title: z.string(),
  description: z.string().nullable(),
  author: z.object({ id: z.number() }),
});

export function gitLab(glab: Command): Forge {
  const api = (path: string, ...more: string[]) => glab(["api", `projects/:fullpath/${path}`, ...more]);
  const get = async <T>(schema: z.ZodType<T>, path: string) => schema.parse(JSON.parse(await api(path)));
  const openRequest = async (branch: string) =>
    (await get(Requests, `merge_requests?state=opened&source_branch=${encodeURIComponent(branch)}`))[0];

  /** Anyone can comment on a public project, and must not steer its agents by that. */
  async function fromMembers(path: string, also?: number): Promise<string[]> {
    const notes = (await get(Notes, `${path}/notes?sort=asc&per_page=100`)).filter(
      ({ system, resolved }) => !system && !resolved,
    );
    const members = new Set([also]);
    for (const id of new Set(notes.map(({ author }) => author.id)))
      if (await api(`members/all/${id}`).catch(() => "")) members.add(id);
    return notes
      .filter(({ author }) => members.has(author.id))
      .map(
        ({ author, body, position: at }) =>
          `${author.username} wrote:\n${at ? `On ${at.new_path}:${at.new_line ?? 1}: ` : ""}${body}`,
      );
  }

  return {
    async publish({ branch, target, title, body, draft }) {
      const open = await openRequest(branch);
      const created = { source_branch: branch, target_branch: target, title: draft ? `Draft: ${title}` : title };
      const fields = Object.entries({ ...(!open && created), description: body }).flatMap(([name, value]) => [
        "--raw-field",
        `${name}=${value}`,
      ]);
      const answer = await api(
        open ? `merge_requests/${open.iid}` : "merge_requests",
        "--method",
        open ? "PUT" : "POST",
        ...fields,
      );
      return addressIn(Requests.element.parse(JSON.parse(answer)).web_url);
    },
    async issue(number) {
      const { title, description, author } = await get(GitLabIssue, `issues/${number}`);
      return [title, description ?? "", ...(await fromMembers(`issues/${number}`, author.id))].join("\n\n");
    },
    async feedback(branch) {
      const open = await openRequest(branch);
      if (!open) throw new UsageError(`${branch} has no open merge request. Open one with \`cordon pr\`.`);
      const [pipeline] = await get(z.array(z.object({ id: z.number() })), `merge_requests/${open.iid}/pipelines`);
      const jobs = pipeline ? await get(Jobs, `pipelines/${pipeline.id}/jobs?scope=failed`) : [];
      const logOf = async (id: number) => (await api(`jobs/${id}/trace`).catch(() => "")).slice(-MOST_LOGS.characters);
      const failures = jobs
        .slice(0, MOST_LOGS.count)
        .map(async ({ id, name }) => `The check ${name} fails.\n${await logOf(id)}`);
      return [...(await fromMembers(`merge_requests/${open.iid}`)), ...(await Promise.all(failures))];
    },
  };
}
