import { EventStreamCodec } from "@smithy/eventstream-codec";
import type { BedrockError } from "../errors.ts";
import type { ReplyBlock } from "../reply/reply.ts";
import { isJsonObject } from "../shape.ts";

export interface Frame {
  bytes: Uint8Array;
  isDelta?: boolean;
}

/** What a stream's encoding must supply so that faults can be injected into it. */
export interface StreamFormat {
  contentType: string;
  exception(error: BedrockError): Uint8Array;
}

const PADDING = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

/** Bedrock sorts its own keys, but not those of a tool's `input`. */
export function sortedJson(value: object): string {
  const sort = (item: unknown): unknown => {
    if (Array.isArray(item)) return item.map(sort);
    if (!isJsonObject(item)) return item;
    const keys = Object.keys(item).sort();
    return Object.fromEntries(keys.map((key) => [key, key === "input" ? item[key] : sort(item[key])]));
  };
  return JSON.stringify(sort(value));
}

function encode(kind: "event" | "exception", name: string, payload: object): Uint8Array {
  const headers = {
    [`:${kind}-type`]: { type: "string", value: name },
    ":content-type": { type: "string", value: "application/json" },
    ":message-type": { type: "string", value: kind },
  } as const;
  return codec.encode({ headers, body: Buffer.from(sortedJson(payload)) });
}

/** The padding varies in length as Bedrock's does, but follows from the payload, so that a run repeats exactly. */
export function eventFrame(name: string, payload: object): Frame {
  const length = 1 + (Bun.hash.crc32(JSON.stringify(payload)) % PADDING.length);
  return { bytes: encode("event", name, { ...payload, p: PADDING.slice(0, length) }) };
}

export const EVENT_STREAM: StreamFormat = {
  contentType: "application/vnd.amazon.eventstream",
  exception({ type, message }) {
    const original = type === "ModelStreamErrorException" && { originalMessage: message, originalStatusCode: 500 };
    return encode("exception", type.charAt(0).toLowerCase() + type.slice(1), { message, ...original });
  },
};

/** Encodes each delta once, however often it repeats. */
export function* deltaFrames({ deltas, repeat }: ReplyBlock, encodeDelta: (text: string) => Frame): Generator<Frame> {
  const frames = deltas.map((text) => ({ ...encodeDelta(text), isDelta: true }));
  for (let round = 0; round < repeat; round++) yield* frames;
}
