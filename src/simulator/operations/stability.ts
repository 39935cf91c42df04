import { Type } from "@sinclair/typebox";
import { encode } from "fast-png";
import { refuse } from "../errors.ts";
import { imageFormatOf } from "../image-format.ts";
import { checkShape, choice, closed, malformedWording, optional } from "../shape.ts";
import type { Accepted } from "./operation.ts";

export type ImageKind = "stability" | "stability-sd3" | "stability-inpaint";

const Prompt = Type.String({ minLength: 1, maxLength: 10_000 });
const Base64 = Type.String({ minLength: 1 });
const FIELDS = {
  prompt: Prompt,
  ...optional({
    negative_prompt: Prompt,
    seed: Type.Integer({ minimum: 0, maximum: 4_294_967_294 }),
    output_format: choice("png", "jpeg"),
  }),
};
const Generate = closed({
  ...FIELDS,
  ...optional({ aspect_ratio: choice("1:1", "16:9", "9:16", "21:9", "9:21", "2:3", "3:2", "4:5", "5:4") }),
});
const Redraw = closed({
  ...FIELDS,
  mode: Type.Literal("image-to-image"),
  image: Base64,
  strength: Type.Number({ minimum: 0, maximum: 1 }),
});
const Inpaint = closed({ ...FIELDS, image: Base64, ...optional({ mask: Base64 }) });

/** Real images are larger. */
const PIXELS_PER_RATIO_UNIT = 16;
/** Bun encodes in the background, and a reply is rendered at once, so every JPEG is this one. */
const JPEG = await new Bun.Image(encode({ width: 16, height: 16, data: new Uint8Array(256), channels: 1 }))
  .jpeg()
  .toBase64();

/** Only a PNG's size is checked. */
function sizeOf(field: string, base64: string): [number, number] | undefined {
  const format = imageFormatOf(base64);
  if (format === "jpeg" || format === "webp") return undefined;
  if (format !== "png") refuse(`${field}: must be a JPEG, PNG or WebP image in base64`);
  const head = Buffer.from(base64.slice(0, 32), "base64");
  const [width, height] = [head.readUInt32BE(16), head.readUInt32BE(20)];
  if (Math.min(width, height) < 64 || width * height > 9_437_184 || Math.max(width / height, height / width) > 2.5)
    refuse(`${field}: unsupported dimensions ${width}x${height}`);
  return [width, height];
}

/** A script's `stopReason` is the finish reason, and its `answer` the image in base64. */
export function draw(kind: ImageKind, body: unknown): Pick<Accepted, "demand" | "render"> {
  const isRedraw = kind === "stability-sd3" && Object.hasOwn(Object(body), "mode");
  const request = checkShape(
    kind === "stability-inpaint" ? Inpaint : isRedraw ? Redraw : Generate,
    body,
    malformedWording,
  );
  const given = "image" in request ? sizeOf("image", request.image) : undefined;
  if ("mask" in request && request.mask) sizeOf("mask", request.mask);
  const ratio = ("aspect_ratio" in request && request.aspect_ratio) || "1:1";
  const [width = 0, height = 0] = given ?? ratio.split(":").map((side) => Number(side) * PIXELS_PER_RATIO_UNIT);
  const seed = request.seed || 1;
  const png = (): string =>
    encode({ width, height, data: new Uint8Array(width * height).fill(seed), channels: 1 }).toBase64();
  return {
    demand: () => ({ input: { inputTokens: 0 }, maxOutput: 0 }),
    render({ stopReason, answer }) {
      const images = stopReason ? undefined : [answer ?? (request.output_format === "jpeg" ? JPEG : png())];
      return { body: JSON.stringify({ seeds: [seed], finish_reasons: [stopReason ?? null], images }) };
    },
  };
}
