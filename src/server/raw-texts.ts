import { isUtf8 } from "node:buffer";
import { ByteWriter } from "../conversation/byte-writer.ts";
import type { JsonObject } from "../conversation/json.ts";
import { plainRunEnd, QUOTE, uncheckedClosingQuote, viewOf } from "../conversation/json-string.ts";
import { RawText, STAND_IN_MARK, standIn } from "../conversation/raw-text.ts";

/** The keys of an object at which a route takes a RawText for a string. */
export class TextPlaces {
  readonly keys: string[];
  /** The places of the object, or of each object in the array, under a key. */
  readonly below = new Map<string, TextPlaces>();

  constructor(...keys: string[]) {
    this.keys = keys;
  }

  with(key: string, places: TextPlaces): this {
    this.below.set(key, places);
    return this;
  }
}

/** Below this, parsing a string is cheaper than setting it aside. */
export const MIN_RAW_BYTES = 256;
const COLON = 0x3a;
const SPACE = 0x20;

/**
 * Where the long plain values of a JSON text begin and end, inside their quotes. A body that is mostly something else,
 * such as short turns or `\u` escapes, would not repay the search, which then ends early.
 */
function findLongValues(json: Buffer): number[] {
  const words = viewOf(json);
  const bounds: number[] = [];
  const leastGain = json.length >> 2;
  let found = 0;
  for (let at = 0; at < json.length; at++) {
    if (json[at] !== QUOTE) continue;
    if (at > 2 * found + leastGain) break;
    const start = at + 1;
    at = plainRunEnd(words, start, json.length);
    if (at === json.length || json[at] !== QUOTE) {
      at = uncheckedClosingQuote(json, at);
      if (at < 0) break;
    } else if (at - start >= MIN_RAW_BYTES && json[json[start - 2] === SPACE ? start - 3 : start - 2] === COLON) {
      bounds.push(start, at);
      found += at - start;
    }
  }
  return found < leastGain ? [] : bounds;
}

/**
 * Takes the long strings out of a request body, and leaves stand-ins. Only well-formed strings are taken, so what is
 * left parses just if the whole would.
 */
export function setTextsAside(json: Buffer): { rest: Buffer; texts: RawText[] } {
  const bounds = json.length > MIN_RAW_BYTES ? findLongValues(json) : [];
  const texts: RawText[] = [];
  if (bounds.length === 0 || !isUtf8(json)) return { rest: json, texts };
  const rest = ByteWriter.scratch();
  let from = 0;
  for (let at = 0; at < bounds.length; at += 2) {
    rest.range(json, from, bounds[at] as number);
    rest.text(standIn(texts.length));
    from = bounds[at + 1] as number;
    texts.push(new RawText(json.subarray(bounds[at], from)));
  }
  rest.range(json, from, json.length);
  return { rest: rest.view(), texts };
}

/** Replaces each stand-in in a parsed body: by its RawText at one of `places`, and by an ordinary string elsewhere. */
export function putTextsBack(value: object, texts: RawText[], places: TextPlaces | undefined): void {
  if (Array.isArray(value)) {
    for (const item of value) if (typeof item === "object" && item) putTextsBack(item, texts, places);
    return;
  }
  const holder = value as JsonObject;
  for (const key in holder) {
    const item = holder[key];
    if (typeof item === "object") {
      if (item) putTextsBack(item, texts, places?.below.get(key));
    } else if (typeof item === "string" && item.startsWith(STAND_IN_MARK)) {
      const text = texts[Number(item.slice(STAND_IN_MARK.length))];
      holder[key] = places?.keys.includes(key) ? text : String(text);
    }
  }
}
