import type { ArgumentFacts } from "./raw-arguments.ts";

/** What has been worked out from an unread value. A key's requests that repeat its bytes share them. None is text. */
export interface Notes {
  checksum: number | undefined;
  tokens: number | undefined;
  /** Of a string that was read as a call's arguments. */
  asArguments: ArgumentFacts | "unfit" | undefined;
  /** The most edits that may be kept for those. It is 0 unless these notes will be remembered. */
  editRoom: number;
}

/**
 * A long string of a request, left in the JSON bytes that it came in. Most of an agent's request is text that the
 * gateway only passes on, and decoding and encoding it would cost more than all the rest. Code that reads the text
 * gets it from `String(text)`, a template or `join`.
 */
export class RawText {
  /**
   * From `start` to `end`, `source` holds valid UTF-8, as `JSON.stringify` would write it between the quotes. It keeps
   * the whole request alive.
   */
  constructor(
    readonly source: Buffer,
    readonly start = 0,
    readonly end = source.length,
    readonly notes?: Notes,
  ) {}

  /** A new view each time, which costs more than most uses of it. */
  get bytes(): Buffer {
    return this.source.subarray(this.start, this.end);
  }

  /** In bytes: at least the number of characters, and at most three times it. */
  get length(): number {
    return this.end - this.start;
  }

  toString(): string {
    const escaped = this.source.toString("utf8", this.start, this.end);
    return escaped.includes("\\") ? JSON.parse(`"${escaped}"`) : escaped;
  }

  toJSON(): string {
    return this.toString();
  }
}

export type LongText = string | RawText;

export function isText(value: unknown): value is LongText {
  return typeof value === "string" || value instanceof RawText;
}

/** A text that stands alone stays unread. */
export function joinTexts(parts: { text?: LongText | null }[], separator: string): LongText {
  return parts.length === 1 ? (parts[0]?.text ?? "") : parts.map(({ text }) => text).join(separator);
}

/** The same for a text in either form, without reading a RawText. */
export function escapedBytes(text: LongText): string | Buffer {
  return typeof text === "string" ? JSON.stringify(text).slice(1, -1) : text.bytes;
}

/** False only if the text does not hold `word`, which must need no escape in JSON. */
export function mayHold(text: LongText, word: string): boolean {
  return (typeof text === "string" ? text : text.bytes).includes(word);
}

/** The start of a text, for a quick look. That of a RawText keeps its escapes, and may end in half a character. */
export function headOf(text: LongText, length: number): string {
  if (typeof text === "string") return text.slice(0, length);
  return text.source.toString("utf8", text.start, Math.min(text.start + length, text.end));
}

/** What stands before and after the first `mark`, which must be no part of any escape in JSON. */
export function splitAt(text: LongText, mark: string): [before: LongText, after: LongText] | undefined {
  const at = (typeof text === "string" ? text : text.bytes).indexOf(mark);
  if (at < 0) return undefined;
  if (typeof text === "string") return [text.slice(0, at), text.slice(at + mark.length)];
  return [new RawText(text.bytes.subarray(0, at)), new RawText(text.bytes.subarray(at + Buffer.byteLength(mark)))];
}

/** The keys of an object at which a route takes a RawText for a string, or a RawSchema for an object. */
export class TextPlaces {
  /** For JSON that is only passed on: every key, at any depth. */
  static readonly ANYWHERE = new TextPlaces();

  readonly keys: string[];
  readonly schemaKeys: string[] = [];
  /** Here or below. */
  takesSchemas = false;
  /** The places of the object, or of each object in the array, under a key. */
  readonly below = new Map<string, TextPlaces>();

  constructor(...keys: string[]) {
    this.keys = keys;
  }

  with(key: string, places: TextPlaces): this {
    this.below.set(key, places);
    this.takesSchemas ||= places.takesSchemas;
    return this;
  }

  withSchemas(...keys: string[]): this {
    this.schemaKeys.push(...keys);
    this.takesSchemas = true;
    return this;
  }
}
