import { EventStreamCodec } from "@smithy/eventstream-codec";
import { viewOf } from "../conversation/json-string.ts";
import { BytePattern } from "./byte-pattern.ts";
import { bedrockError, brokenReply, messageIn } from "./errors.ts";
import { CHECKSUM_BYTES, frameLength, PRELUDE_BYTES, verifiedUpTo, verifyChecksum } from "./frame-checks.ts";

/** Takes an event's type, and where its payload lies in `bytes`. `words` is a view of the same bytes. */
export type FrameSink = (type: string, bytes: Buffer, start: number, end: number, words: DataView) => void;

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes as Uint8Array).toString(),
  (text) => Buffer.from(text as string),
);

/** The header block that Bedrock sends with each event, the most frequent first. */
const USUAL_HEADERS = [
  ...["contentBlockDelta", "chunk", "contentBlockStart", "contentBlockStop"],
  ...["messageStart", "messageStop", "metadata"],
].map((type) => {
  const values = { ":event-type": type, ":content-type": "application/json", ":message-type": "event" };
  const headers = Object.entries(values).map(([name, value]) => [name, { type: "string", value }]);
  return { type, pattern: new BytePattern(codec.formatHeaders(Object.fromEntries(headers))) };
});

/** Decodes an AWS event stream as views over its network chunks. Only a frame that straddles two chunks is copied. */
export class FrameDecoder {
  /** The start of a straddling frame: sized for its prelude until that is read, then for the frame. */
  #partial: Buffer | undefined;
  #filled = 0;

  constructor(private readonly sink: FrameSink) {}

  /** Throws a GatewayError for an exception frame or a corrupt one. */
  push(chunk: Buffer): void {
    let at = this.#partial ? this.#completePartial(chunk) : 0;
    if (at === chunk.length) return;
    const words = viewOf(chunk);
    const verified = verifiedUpTo(words, at);
    while (at < chunk.length) {
      const left = chunk.length - at;
      const length = left < PRELUDE_BYTES ? PRELUDE_BYTES : frameLength(words, at);
      if (length > left) {
        this.#partial = Buffer.allocUnsafe(length);
        this.#filled = chunk.copy(this.#partial, 0, at);
        return;
      }
      this.#decode(chunk, words, at, at + length, at < verified);
      at += length;
    }
  }

  end(): void {
    if (this.#partial) throw brokenReply("ended in the middle of a frame");
  }

  /** Returns how much of the chunk it used. */
  #completePartial(chunk: Buffer): number {
    let used = 0;
    while (this.#partial) {
      const partial: Buffer = this.#partial;
      const copied = chunk.copy(partial, this.#filled, used);
      used += copied;
      this.#filled += copied;
      if (this.#filled < partial.length) break;
      if (partial.length === PRELUDE_BYTES) {
        this.#partial = Buffer.allocUnsafe(frameLength(viewOf(partial), 0));
        partial.copy(this.#partial);
      } else {
        this.#partial = undefined;
        this.#decode(partial, viewOf(partial), 0, partial.length, false);
      }
    }
    return used;
  }

  #decode(bytes: Buffer, words: DataView, start: number, end: number, isVerified: boolean): void {
    const payloadEnd = end - CHECKSUM_BYTES;
    if (!isVerified) verifyChecksum(words, start, payloadEnd);
    const headersStart = start + PRELUDE_BYTES;
    const headersLength = words.getUint32(start + 4);
    for (const { type, pattern } of USUAL_HEADERS) {
      if (pattern.length !== headersLength || !pattern.isAt(words, headersStart)) continue;
      this.sink(type, bytes, headersStart + headersLength, payloadEnd, words);
      return;
    }
    this.sink(unusualEventType(bytes.subarray(start, end)), bytes, headersStart + headersLength, payloadEnd, words);
  }
}

/** Throws if the frame is not an event but an exception or an error. */
function unusualEventType(frame: Buffer): string {
  let decoded: ReturnType<EventStreamCodec["decode"]>;
  try {
    decoded = codec.decode(frame);
  } catch {
    throw brokenReply("has a frame with unreadable headers");
  }
  const header = (name: string): string => String(decoded.headers[name]?.value ?? "");
  const kind = header(":message-type");
  if (kind === "error") throw bedrockError(header(":error-code"), header(":error-message"));
  if (kind === "exception")
    throw bedrockError(header(":exception-type"), messageIn(Buffer.from(decoded.body).toString()));
  return header(":event-type");
}
