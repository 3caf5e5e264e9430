// Fills a shell command so that each value stays text, whatever quotes stand around its placeholder.
import { forEachChild, parse, type SyntaxNode } from "unbash";
import { argvOf } from "../../../core/policy/shell/commands.js";
import { type Argument, programOf, runBy } from "../../../core/policy/shell/wrappers.js";
import { shellWord } from "../../../core/protocol/names.js";
import { quoted } from "../read/located.js";
import type { Template, Values } from "./template.js";

type Quote = (value: string) => string;
/** How to quote each placeholder, by its index. A placeholder that cannot be quoted safely has no entry. */
type Quotes = Map<number, Quote>;

/** A value of only these characters needs no quoting anywhere. */
const PLAIN = /^[\w@+:./-]+$/;

const marker = (place: number) => `cordonValue${place}_`;
const placesIn = (text: string) => Array.from(text.matchAll(/cordonValue(\d+)_/g), ([, place]) => Number(place));

const inSingle: Quote = (value) => value.replaceAll("'", "'\\''");
const inDouble: Quote = (value) => value.replace(/[\\$`"]/g, "\\$&");
const inAnsi: Quote = (value) => value.replace(/[\\']/g, "\\$&");
const bare: Quote = (value) => (value.includes(",") ? `'${inSingle(value)}'` : shellWord(value));

export function commandFiller(template: Template): (values: Values) => string {
  const { data, texts, names } = template;
  if (texts.slice(0, -1).some((text) => /\$\w*$/.test(text))) {
    throw data.error(`${data.name} has a placeholder that would become part of a $variable. Put "" between the two.`);
  }
  const quotes = names.length > 0 ? quotesIn(template.with((_, place) => marker(place))) : undefined;
  return (values) =>
    template.fill(values, (value, place) => {
      if (PLAIN.test(value)) return value;
      const quote = quotes?.get(place);
      if (quote) return quote(value);
      const advice = `Check that the command is whole, and make the placeholder an ordinary argument, or start with name={{${names[place]}}}; and use "$name".`;
      throw data.error(`${quoted(value)} cannot be quoted safely at its place in ${data.name}. ${advice}`);
    });
}

function quotesIn(script: string): Quotes {
  const quotes: Quotes = new Map();
  let readsCommands = false;
  const set = (text: string, quote: Quote) => {
    for (const place of placesIn(text)) quotes.set(place, quote);
  };

  function visit(node: SyntaxNode, literal: Quote): void {
    if (!keepsText(node)) return;
    if (node.type === "Word" && !node.parts) set(node.text, bare);
    else if (node.type === "Literal") set(node.text, literal);
    else if (node.type === "SingleQuoted") set(node.text, inSingle);
    else if (node.type === "AnsiCQuoted") set(node.text, inAnsi);
    else forEachChild(node, (child) => visit(child, node.type === "DoubleQuoted" ? inDouble : bare));
    if (node.type === "Command") quoteNestedScripts(argvOf(node));
  }

  /** What `sh -c` or `eval` is handed is read a second time, so it is quoted twice. */
  function quoteNestedScripts(argv: Argument[]): void {
    for (const inner of runBy(argv)) {
      if (inner === "input") readsCommands = true;
      else if ("argv" in inner) quoteNestedScripts(inner.argv);
      else if (placesIn(inner.script).length > 0) {
        const within = quotesIn(inner.script);
        for (const place of new Set(placesIn(inner.script))) {
          const [first, second] = [within.get(place), quotes.get(place)];
          if (first && second) quotes.set(place, (value) => second(first(value)));
          else quotes.delete(place);
        }
      }
    }
  }

  const tree = parse(script);
  visit(tree, bare);
  return readsCommands || tree.errors?.length ? new Map() : quotes;
}

/** False where bash evaluates even quoted text, as in arithmetic, or has quoting rules of its own. */
function keepsText(node: SyntaxNode): boolean {
  switch (node.type) {
    case "ArithmeticCommand":
    case "ArithmeticExpansion":
    case "ArithmeticFor":
    case "BraceExpansion":
    case "ExtendedGlob":
    case "Glob":
    case "HereDoc":
    case "LocaleString":
    case "ParameterExpansion":
      return false;
    case "CommandExpansion":
      return !node.text.startsWith("`");
    case "TestBinary":
      return !/^-(eq|ne|lt|le|gt|ge)$/.test(node.operator);
    case "TestUnary":
      return node.operator !== "-v";
    case "Assignment":
      return node.index === undefined && node.value.type === "Word";
    case "Command":
      return programOf(argvOf(node)) !== "let";
    default:
      return true;
  }
}
