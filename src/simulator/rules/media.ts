import { allBlocks, type Call, modelRefuses, placedBlocks } from "../call.ts";
import { refuse } from "../errors.ts";
import { imageFormatOf } from "../image-format.ts";

const MEDIA_KINDS = ["image", "document", "video", "audio"] as const;
const MAX_IMAGE_BASE64 = 5 * 1024 * 1024;
const MAX_IMAGE_SIDE = 8000;
const MAX_SIDE_AMONG_MANY = 2000;
const MAX_IMAGES = 20;
const MAX_DOCUMENTS = 5;
const MAX_DOCUMENT_BYTES = 4.5 * 1024 * 1024;

export function checkMediaSupport(call: Call): void {
  const unsupported = (kind: string): never =>
    refuse(
      `This model doesn't support the ${kind} content block that you provided. Update the content block and try again.`,
    );
  for (const { block, role, path } of placedBlocks(call)) {
    const nested = block.toolResult?.content ?? [];
    for (const kind of MEDIA_KINDS) {
      if (![block, ...nested].some((part) => kind in part)) continue;
      if (!call.model.media.includes(kind)) unsupported(kind);
      if (role !== "user") refuse(`The ${kind} content block is only allowed in user messages.`);
    }
    if (call.model.claude && block.toolResult?.status === "error" && nested.some((part) => part.image ?? part.document))
      modelRefuses(call, `${path}.tool_result: all content must be type \`text\` if \`is_error\` is true`);
    if (call.model.noResultImages && nested.some(({ image }) => image)) unsupported("image");
  }
}

/** Reads the header of a PNG, GIF or JPEG, apart from the gateway's way. Any other image counts as small. */
function longestSide(format: string, base64: string): number {
  const head = Buffer.from(base64.slice(0, format === "jpeg" ? 200_000 : 32), "base64");
  if (format === "png" && head.length >= 24) return Math.max(head.readUInt32BE(16), head.readUInt32BE(20));
  if (format === "gif" && head.length >= 10) return Math.max(head.readUInt16LE(6), head.readUInt16LE(8));
  for (let at = 2; format === "jpeg" && at + 9 <= head.length; at += 2 + head.readUInt16BE(at + 2)) {
    const isStartOfFrame = [0xffc0, 0xffc1, 0xffc2].includes(head.readUInt16BE(at));
    if (isStartOfFrame) return Math.max(head.readUInt16BE(at + 5), head.readUInt16BE(at + 7));
  }
  return 0;
}

export function checkImages(call: Call): void {
  const images = allBlocks(call).flatMap(({ image }) => image ?? []);
  for (const image of images) {
    const bytes = image.source.bytes;
    if (!bytes) continue;
    if (bytes.length > MAX_IMAGE_BASE64) {
      modelRefuses(call, `image exceeds 5 MB maximum: ${bytes.length} bytes > ${MAX_IMAGE_BASE64} bytes`);
    }
    const actual = imageFormatOf(bytes);
    if (actual && actual !== image.format && !call.model.ignoresImageFormat) {
      modelRefuses(
        call,
        `The image was specified using the image/${image.format} media type, but the image appears to be a image/${actual} image`,
      );
    }
    if (!actual) modelRefuses(call, "Could not process image");
    const side = longestSide(actual, bytes);
    const tooLarge = "At least one of the image dimensions exceed max allowed size";
    if (side > MAX_IMAGE_SIDE) modelRefuses(call, `${tooLarge}: ${MAX_IMAGE_SIDE} pixels`);
    if (side > MAX_SIDE_AMONG_MANY && images.length > MAX_IMAGES)
      modelRefuses(call, `${tooLarge} for many-image requests: ${MAX_SIDE_AMONG_MANY} pixels`);
  }
}

export function checkConverseAttachments(call: Call): void {
  const blocks = allBlocks(call);
  const documents = blocks.flatMap(({ document }) => document ?? []);
  const images = blocks.filter(({ image }) => image).length;
  if (images > MAX_IMAGES) {
    modelRefuses(call, `too many images and documents: ${images} + ${documents.length} > ${MAX_IMAGES}`);
  }
  if (documents.length > MAX_DOCUMENTS) refuse(`You can't include more than ${MAX_DOCUMENTS} documents in a request.`);
  if (new Set(documents.map(({ name }) => name)).size < documents.length) {
    refuse("Messages can't contain duplicate document names. Rename the document and retry your request.");
  }
  for (const { name, format, source } of documents) {
    // Recorded traffic shows underscores passing, though the message does not list them.
    if (/[^\w\s()[\]-]|\s\s/.test(name)) {
      refuse(
        "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, parentheses, and square brackets. The name can't contain more than one consecutive whitespace character.",
      );
    }
    if (!source.bytes) continue;
    const tooLarge = Buffer.byteLength(source.bytes, "base64") > MAX_DOCUMENT_BYTES;
    if (tooLarge && !call.model.largeDocuments?.includes(format ?? "")) refuse("The maximum document size is 4.5 MB.");
    if (/^@echo off/i.test(Buffer.from(source.bytes.slice(0, 12), "base64").toString()))
      refuse("Unsupported MIME type: application/x-bat. Retry your request with a supported file type.");
    if (format === "pdf" && !source.bytes.startsWith("JVBER")) {
      refuse("The detected filetype is PLAIN_TEXT, but the provided filetype was PDF.");
    }
  }
  for (const { content } of call.request.messages) {
    if (content.some(({ document }) => document) && !content.some(({ text }) => text)) {
      refuse("A text block must be included when using documents. Add a text block and retry your request.");
    }
  }
}
