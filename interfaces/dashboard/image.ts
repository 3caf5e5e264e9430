// Images from a task, as the page draws them. Their content decides their type, whatever the task calls them.
import { imageIn } from "../../core/protocol/images.js";
import type { Image } from "./data.js";

const MAX_BYTES = 5 * 1024 * 1024;

/** Undefined if the content is no image. */
export function imageOf(content: Buffer, path = ""): Image | undefined {
  const raster = imageIn(content);
  if (!raster && !(/\.svg$/i.test(path) && content.includes("<svg"))) return undefined;
  const facts = raster?.facts ?? `an SVG image, ${content.length} bytes`;
  if (content.length > MAX_BYTES) return { caption: `It is ${facts}. One over 5 MB is not drawn.` };
  const { mediaType, base64 } = raster?.block ?? { mediaType: "image/svg+xml", base64: content.toString("base64") };
  return { caption: `It is ${facts}.`, url: `data:${mediaType};base64,${base64}` };
}
