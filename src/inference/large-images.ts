import { LRUCache } from "lru-cache";
import type { Block, Media } from "../conversation/conversation.ts";
import { badRequest } from "../conversation/errors.ts";

/** Bedrock's limit on an image's base64. OpenAI takes far more, and so its clients send photos as they are. */
const MAX_BASE64_CHARS = 5 * 2 ** 20;
/** More than any model looks at, and small enough that even noise fits the limit as a JPEG. */
const FITTED_SIDE = 2048;
/** A file of a few megabytes can claim to hold gigabytes of pixels. */
const MAX_PIXELS = 64_000_000;

/** A conversation sends the same image again on every turn. */
const fitted = new LRUCache<string, string>({ maxSize: 32 * 2 ** 20, sizeCalculation: (base64) => base64.length });

export function isLargeImage({ image }: Block): boolean {
  return (image?.source.bytes?.length ?? 0) > MAX_BASE64_CHARS;
}

/** The same image always gives the same bytes, so the prompt cache holds. */
export async function fitImage({ source: { bytes: given = "" } }: Media): Promise<Media> {
  const key = Bun.SHA256.hash(given, "base64");
  const bytes = fitted.get(key) ?? (await shrink(given));
  fitted.set(key, bytes);
  return { format: "jpeg", source: { bytes } };
}

async function shrink(base64: string): Promise<string> {
  try {
    const image = new Bun.Image(Buffer.from(base64, "base64"), { maxPixels: MAX_PIXELS });
    return await image
      .resize(FITTED_SIDE, FITTED_SIDE, { fit: "inside", withoutEnlargement: true })
      .jpeg({ quality: 80 })
      .toBase64();
  } catch {
    throw badRequest(
      "messages",
      "an image over 3.75 MB could not be scaled down: it is damaged, or over 64 megapixels",
    );
  }
}
