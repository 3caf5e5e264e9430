// An image that a provider rejects stays in the history and fails every later request, so each is checked first.
import { imageDimensionsFromData } from "image-dimensions";
import type { ImageBlock } from "./messages.js";

const TYPES = ["png", "jpeg", "gif", "webp"];
const MAX_SIDE = 8000;
const MAX_BASE64 = 5 * 1024 * 1024;

/** What one request may hold. Past that many images, providers take only small ones. */
const MOST_IMAGES = { count: 20, base64: 20 * 1024 * 1024 };

export const fitInRequest = (images: ImageBlock[]): boolean =>
  images.length <= MOST_IMAGES.count &&
  images.reduce((sum, { base64 }) => sum + base64.length, 0) <= MOST_IMAGES.base64;

interface Image {
  block: ImageBlock;
  /** Its type and size, in words. */
  facts: string;
  /** Why no model can be shown it. */
  fault?: "damaged" | "too large";
}

export const IMAGE_LIMITS = `The limits are 3.75 MB and ${MAX_SIDE} pixels a side.`;

/** Undefined unless the content is an image of a type that models take. */
export function imageIn(content: Buffer): Image | undefined {
  const found = imageDimensionsFromData(content);
  if (!found || !TYPES.includes(found.type)) return undefined;
  const { type, width, height } = found;
  const facts = `a ${type.toUpperCase()} image, ${width}x${height}, ${content.length} bytes`;
  const block: ImageBlock = { type: "image", mediaType: `image/${type}`, base64: content.toString("base64") };
  if (width < 1 || height < 1 || isCutShort(type, content)) return { block, facts, fault: "damaged" };
  const isLarge = block.base64.length > MAX_BASE64 || Math.max(width, height) > MAX_SIDE;
  return { block, facts, ...(isLarge && { fault: "too large" }) };
}

function isCutShort(type: string, content: Buffer): boolean {
  if (type === "png") return !content.includes("IEND");
  if (type === "jpeg") return !content.includes(Buffer.of(0xff, 0xd9));
  if (type === "webp") return content.readUInt32LE(4) + 8 > content.length;
  return !content.subarray(-16).includes(0x3b);
}
