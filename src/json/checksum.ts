import { isObject } from "./json.ts";
import { RawArguments } from "./raw-arguments.ts";
import { RawSchema } from "./raw-schema.ts";
import { isText, type LongText, RawText } from "./raw-text.ts";

export function mix(hash: number, more: number): number {
  const product = Math.imul(hash ^ more, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** Printable ASCII that needs no escape. */
const OWN_SPELLING = /^[ !#-[\]-~]*$/;

/**
 * Takes the CRC-32 of values where they lie, and counts the bytes of their JSON. Both are the same whether or not a
 * value was read, and that of an unread one is worked out once for all the requests that repeat it.
 */
export class Checksums {
  bytes = 0;

  /** Its quotes are not counted. */
  text(text: LongText): number {
    if (text instanceof RawText) return this.#unread(text);
    if (!OWN_SPELLING.test(text)) return this.#written(JSON.stringify(text).slice(1, -1));
    this.bytes += text.length;
    return Bun.hash.crc32(text) | 0;
  }

  /** For a value in which no string is unread. */
  whole(value: unknown): number {
    return value instanceof RawSchema ? this.#unread(value) : this.#written(JSON.stringify(value) ?? "");
  }

  /** For a call's arguments, in which any string may be. */
  piecewise(value: unknown): number {
    if (isText(value)) {
      this.bytes += 2;
      return this.text(value);
    }
    if (value instanceof RawArguments) {
      this.bytes += value.facts.length;
      return value.facts.checksum;
    }
    const isList = Array.isArray(value);
    if (!isList && !isObject(value)) return ~this.whole(value ?? null);
    // Each member counts the comma or the bracket after it.
    const opened = ++this.bytes;
    let hash = isList ? 1 : 2;
    if (isList)
      for (const item of value) {
        this.bytes += 1;
        hash = mix(hash, this.piecewise(item));
      }
    else
      for (const key in value) {
        this.bytes += 4;
        hash = mix(mix(hash, this.text(key)), this.piecewise(value[key]));
      }
    if (this.bytes === opened) this.bytes++;
    return hash;
  }

  #unread(value: RawText | RawSchema): number {
    this.bytes += value.end - value.start;
    const { notes } = value;
    const checksum = notes?.checksum ?? Bun.hash.crc32(value.bytes) | 0;
    if (notes) notes.checksum = checksum;
    return checksum;
  }

  #written(json: string): number {
    this.bytes += Buffer.byteLength(json);
    return Bun.hash.crc32(json) | 0;
  }
}
