// Read, for an image.
import { fitInRequest, IMAGE_LIMITS, imageIn } from "../../../core/protocol/images.js";
import type { ImageBlock, Message } from "../../../core/protocol/messages.js";
import type { Task } from "../../runtime/task.js";
import { ToolError, type ToolOutput } from "../tool.js";
import type { File } from "./paths.js";

/** The images that each reply's calls have taken. Those run side by side, so the history may not hold them yet. */
const underWay = new WeakMap<Message, ImageBlock[]>();

/** Undefined unless the content, whatever the file's name, is an image that models take. */
export function asImage(task: Task, { path, content }: Pick<File, "path" | "content">): ToolOutput | undefined {
  const image = imageIn(content);
  if (!image) return undefined;
  const text = `${path}: ${image.facts}.`;
  if (image.fault === "damaged")
    throw new ToolError(`${text} It is damaged or incomplete, and cannot be shown. Make it again.`);
  if (image.fault) throw new ToolError(`${text} ${IMAGE_LIMITS} Read a smaller copy in /tmp.`);
  reserveRoom(task.state.history.messages, image.block, text);
  return { text, images: [image.block] };
}

function reserveRoom(messages: Message[], image: ImageBlock, text: string): void {
  const at = messages.findLastIndex(({ role }) => role === "assistant");
  const reply = messages[at];
  const taken = [...((reply && underWay.get(reply)) ?? []), image];
  const all = [...messages.slice(0, at).flatMap(imagesIn), ...taken];
  if (!fitInRequest(all)) {
    throw new ToolError(`${text} Your context has no room for more images. Go on without it, or have a child look.`);
  }
  if (reply) underWay.set(reply, taken);
}

const imagesIn = ({ role, content }: Message): ImageBlock[] =>
  (role === "user" ? content : [])
    .flatMap((block) => (block.type === "tool_result" ? block.content : block.type === "image" ? [block] : []))
    .filter((block) => block.type === "image");
