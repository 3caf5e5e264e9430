// Read, for an image.
import { fitInRequest, IMAGE_LIMITS, imageIn } from "../../../core/protocol/images.js";
import type { ImageBlock, Message } from "../../../core/protocol/messages.js";
import type { Task } from "../../runtime/task.js";
import { ToolError, type ToolOutput } from "../tool.js";
import type { File } from "./paths.js";

/** The images taken since a reply. Calls run side by side, or ahead of the next reply, so the history may lack them. */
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
  const reply = messages.findLast(({ role }) => role === "assistant") ?? messages[0];
  const taken = [...((reply && underWay.get(reply)) ?? []), image];
  if (!fitInRequest([...new Set([...messages.flatMap(imagesIn), ...taken])])) {
    throw new ToolError(`${text} Your context has no room for more images. Go on without it, or have a child look.`);
  }
  if (reply) underWay.set(reply, taken);
}

const imagesIn = ({ role, content }: Message): ImageBlock[] =>
  (role === "user" ? content : [])
    .flatMap((block) => (block.type === "tool_result" ? block.content : block.type === "image" ? [block] : []))
    .filter((block) => block.type === "image");
