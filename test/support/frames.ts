import { EventStreamCodec } from "@smithy/eventstream-codec";
import * as fc from "fast-check";

export const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

export function frame(headers, payload) {
  const typed = Object.entries(headers).map(([name, value]) => [
    name,
    typeof value === "string" ? { type: "string", value } : value,
  ]);
  return Buffer.from(codec.encode({ headers: Object.fromEntries(typed), body: Buffer.from(payload) }));
}

export function eventFrame(type, payload) {
  const text = typeof payload === "string" ? payload : JSON.stringify(payload);
  return frame({ ":event-type": type, ":content-type": "application/json", ":message-type": "event" }, text);
}

export const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 1, max: 2000 })), {
  minLength: 1,
});

/** Cuts bytes into chunks of the given sizes, in rotation. */
export function split(bytes, sizes) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  return chunks;
}
