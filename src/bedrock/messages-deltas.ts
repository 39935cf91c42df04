import { Delta } from "../conversation/delta.ts";
import { closingQuote, QUOTE } from "../conversation/json-string.ts";
import { decodeTail } from "./base64-tail.ts";
import { BytePattern } from "./byte-pattern.ts";

const OPENING = /^\{"type":"content_block_delta","index":\d+,"delta":\{"type":"\w+","\w+":"/;
/** In valid JSON, only `"}}` can be that short. */
const CLOSING_BYTES = 3;

/**
 * Reads the deltas of one block of a Messages stream. They open alike, up to their text, and so do their frames:
 * only what follows has to be decoded from base64.
 */
export class UsualDeltas {
  /** As much of the opening as makes whole base64 groups. */
  readonly #shared: string;
  readonly #payload: BytePattern;

  private constructor(readonly opening: string) {
    this.#shared = opening.slice(0, opening.length - (opening.length % 3));
    this.#payload = new BytePattern(`{"bytes":"${btoa(this.#shared)}`);
  }

  /** Undefined if `event` is not a delta in the usual shape. */
  static like(event: string): UsualDeltas | undefined {
    const opening = OPENING.exec(event)?.[0];
    return opening === undefined ? undefined : new UsualDeltas(opening);
  }

  /** The delta in a frame's payload; the JSON of its event if that holds more; undefined if it opens otherwise. */
  read(bytes: Buffer, start: number, end: number, words: DataView): Delta | string | undefined {
    const tail = start + this.#payload.length;
    const tailEnd = this.#payload.isWithin(words, start, end) ? decodeTail(bytes, tail, end) : -1;
    if (tailEnd < 0) return undefined;
    const textStart = tail + this.opening.length - this.#shared.length;
    const textEnd = tailEnd - CLOSING_BYTES;
    const opens = textStart === tail || bytes[textStart - 1] === QUOTE;
    if (opens && closingQuote(words, textStart, tailEnd) === textEnd) return Delta.view(bytes, textStart, textEnd);
    return this.#shared + bytes.toString("utf8", tail, tailEnd);
  }
}
