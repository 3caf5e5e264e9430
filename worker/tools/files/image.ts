// An image that the provider rejects stays in the history and fails every later request, so each is checked first.
import { imageDimensionsFromData } from "image-dimensions";
import type { ImageBlock, Message } from "../../../core/protocol/messages.js";
import type { Task } from "../../runtime/task.js";
import { ToolError, type ToolOutput } from "../tool.js";
import type { File } from "./paths.js";

const TYPES = ["png", "jpeg", "gif", "webp"];
const MAX_SIDE = 8000;
const MAX_BASE64 = 5 * 1024 * 1024;
/** Past this many in a request, providers take only small ones. */
const MAX_IN_CONTEXT = 20;
const MAX_BASE64_IN_CONTEXT = 20 * 1024 * 1024;

/** The images that each reply's calls have taken. Those run side by side, so the history may not hold them yet. */
const underWay = new WeakMap<Message, ImageBlock[]>();

/** Undefined unless the content, whatever the file's name, is an image that models take. */
export function asImage(task: Task, { path, content }: Pick<File, "path" | "content">): ToolOutput | undefined {
  const found = imageDimensionsFromData(content);
  if (!found || !TYPES.includes(found.type)) return undefined;
  const { type, width, height } = found;
  const text = `${path}: a ${type.toUpperCase()} image, ${width}x${height}, ${content.length} bytes.`;
  if (width < 1 || height < 1 || isCutShort(type, content)) {
    throw new ToolError(`${text} It is damaged or incomplete, and cannot be shown. Make it again.`);
  }
  const image: ImageBlock = { type: "image", mediaType: `image/${type}`, base64: content.toString("base64") };
  if (image.base64.length > MAX_BASE64 || Math.max(width, height) > MAX_SIDE) {
    throw new ToolError(`${text} The limits are 3.75 MB and ${MAX_SIDE} pixels a side. Read a smaller copy in /tmp.`);
  }
  reserveRoom(task.state.history.messages, image, text);
  return { text, images: [image] };
}

function isCutShort(type: string, content: Buffer): boolean {
  if (type === "png") return !content.includes("IEND");
  if (type === "jpeg") return !content.includes(Buffer.of(0xff, 0xd9));
  if (type === "webp") return content.readUInt32LE(4) + 8 > content.length;
  return !content.subarray(-16).includes(0x3b);
}

function reserveRoom(messages: Message[], image: ImageBlock, text: string): void {
  const at = messages.findLastIndex(({ role }) => role === "assistant");
  const reply = messages[at];
  const taken = [...((reply && underWay.get(reply)) ?? []), image];
  const all = [...messages.slice(0, at).flatMap(imagesIn), ...taken];
  if (all.length > MAX_IN_CONTEXT || all.reduce((sum, { base64 }) => sum + base64.length, 0) > MAX_BASE64_IN_CONTEXT) {
    throw new ToolError(`${text} Your context has no room for more images. Go on without it, or have a child look.`);
  }
  if (reply) underWay.set(reply, taken);
}

const imagesIn = ({ role, content }: Message): ImageBlock[] =>
  (role === "user" ? content : [])
    .flatMap((block) => (block.type === "tool_result" ? block.content : block.type === "image" ? [block] : []))
    .filter((block) => block.type === "image");
