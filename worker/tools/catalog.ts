// The catalog: the agents, skills and tools that an agent can call on. What does not fit in its prompt can be searched.

import * as z from "zod";
import { estimateTokens, oneLine } from "../../core/util/text.js";
import type { Section } from "../runtime/messages.js";
import type { TaskInfo } from "../runtime/task-info.js";
import { skillsOf } from "./skills.js";
import type { ToolInfo } from "./tool.js";
import { defineTool, type Tool } from "./tool.js";

const TOKENS_PER_LIST = 2000;
const MOST_FOUND = 10;

interface Item {
  name: string;
  description: string;
  schema?: unknown;
}

interface List {
  source: string;
  title: string;
  items: Item[];
  /** Its items are of no use until they have been looked up. */
  namesOnly?: boolean;
}

function listsOf(task: TaskInfo, tools: ToolInfo[]): List[] {
  const holds = (name: string) => tools.some((tool) => tool.name === name);
  const agents = holds("Agent") ? task.config.agents.filter(({ name }) => !task.access.whyNotStart(name)) : [];
  const skills = holds("Skill") ? skillsOf(task).filter(({ modelInvocable }) => modelInvocable) : [];
  const deferred = tools.filter((tool) => tool.deferred);
  return [
    { source: "agents", title: "Agents that you can start", items: agents },
    { source: "skills", title: "Skills. If one fits your task, load it with Skill before you begin", items: skills },
    {
      source: "deferred tools",
      title: "More tools. Look one up with SearchCatalog, then use CallTool",
      items: deferred,
      namesOnly: true,
    },
  ].filter(({ items }) => items.length > 0);
}

/** Shortens descriptions before it leaves anything out. */
function sectionOf({ source, title, items, namesOnly }: List): Section {
  const linesAt = (width: number) =>
    items.map(({ name, description }) => (width ? `- ${name}: ${oneLine(description, width)}` : `- ${name}`));
  const size = (lines: string[]) => estimateTokens(lines.join("\n"));
  const [whole = [], ...shorter] = (namesOnly ? [0] : [600, 200, 80, 0]).map(linesAt);
  const lines = [whole, ...shorter].find((tried) => size(tried) <= TOKENS_PER_LIST) ?? linesAt(0);
  const shown = `${lines.join("\n")}\n`
    .slice(0, TOKENS_PER_LIST * 4 + 1)
    .split("\n")
    .slice(0, -1);
  const cut = size(whole) - size(shown);
  const more = cut > 0 ? [`This list of ${items.length} is cut short. SearchCatalog searches all of it.`] : [];
  return { source, text: [`# ${title}`, ...shown, ...more].join("\n"), ...(cut > 0 && { cut }) };
}

export function catalogOf(task: TaskInfo, tools: ToolInfo[]): Section[] {
  const texts = new Set(tools.flatMap(({ instructions }) => instructions ?? []));
  return [...listsOf(task, tools).map(sectionOf), ...[...texts].map((text) => ({ source: "tool instructions", text }))];
}

/** The tool that searches the catalog, if any of it is out of sight or may come to be. */
export function searchTools(task: TaskInfo, tools: ToolInfo[]): Tool[] {
  const lists = listsOf(task, tools);
  if (!tools.some(({ name }) => name === "CallTool") && !lists.some((list) => sectionOf(list).cut)) return [];
  const shown = tools.filter(({ name, deferred }) => name.startsWith("mcp__") && !deferred);
  lists.push({ source: "tools", title: "Tools", items: shown });
  const search = defineTool({
    name: "SearchCatalog",
    description: "Finds agents, skills and tools by name or keywords, with their whole descriptions and inputs.",
    input: z.object({ query: z.string().min(1) }),
    readOnly: true,
    access: ({ query }) => ({ name: query }),
    run: async ({ query }) => find(lists, query) || "Nothing matches. Try other words.",
  });
  return [search];
}

function find(lists: List[], query: string): string {
  const words = query
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const scoreOf = ({ name, description }: Item) => {
    const [title, text] = [name.toLowerCase(), description.toLowerCase()];
    return words.reduce(
      (sum, word) => sum + (title === word ? 20 : title.includes(word) ? 3 : Number(text.includes(word))),
      0,
    );
  };
  return lists
    .flatMap(({ source, items }) => items.map((item) => ({ source, item, score: scoreOf(item) })))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .slice(0, MOST_FOUND)
    .map(({ source, item: { name, description, schema } }) =>
      [
        `${name} (${source}): ${oneLine(description, 1500)}`,
        ...(schema ? [`Input: ${JSON.stringify(schema)}`] : []),
      ].join("\n"),
    )
    .join("\n\n");
}
