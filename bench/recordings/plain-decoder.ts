import type { ConverseStreamOutput } from "@aws-sdk/client-bedrock-runtime";
import { EventStreamCodec } from "@smithy/eventstream-codec";
import { framesOf, type Take } from "../rig/upstream.ts";

const utf8 = new TextDecoder();
const codec = new EventStreamCodec(
  (bytes) => utf8.decode(bytes as Uint8Array),
  (text) => Buffer.from(text as string),
);

/** Decodes a stream the usual way, with none of the gateway's code: @smithy's codec, then JSON.parse. */
export function plainEvents<Event = ConverseStreamOutput>(take: Take): Event[] {
  return framesOf(take).map((frame) => {
    const { headers, body } = codec.decode(frame);
    return { [String(headers[":event-type"]?.value)]: JSON.parse(utf8.decode(body)) } as Event;
  });
}

export function textDeltas(events: ConverseStreamOutput[]): string[] {
  return events.flatMap(({ contentBlockDelta }) => contentBlockDelta?.delta?.text || []);
}
