import { isUtf8 } from "node:buffer";
import { Copier, EditList, type Edits } from "./edits.ts";
import { fingerprintOf, Memo, type Recall } from "./fingerprints.ts";
import type { JsonObject } from "./json.ts";
import { factsOf, type SchemaFacts } from "./raw-schema.ts";
import type { Notes } from "./raw-text.ts";
import { escapedWidth, plainRunEnd, QUOTE, SPACE, uncheckedClosingQuote, viewOf } from "./strings.ts";
import { CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, survey } from "./survey.ts";

/** A long string with its quotes, or a tool's schema. It is well formed. Offsets count from the start of its stretch. */
export interface Span extends Notes {
  start: number;
  end: number;
  /** If it differs from what `JSON.stringify` would write: in `\u` escapes, or in white space. */
  edits: Edits | undefined;
  schema: SchemaFacts | undefined;
}

/** A part of a JSON text that begins and ends outside any string, with what it holds. None of this is text. */
export interface Stretch {
  length: number;
  depthBefore: number;
  depthAfter: number;
  spans: Span[];
  spanBytes: number;
  /** What its schemas would take once parsed, in values. */
  weight: number;
  print?: string;
}

/** Below this, parsing a value is cheaper than setting it aside. */
export const MIN_RAW_BYTES = 96;
/**
 * Two kinds of string repay it sooner. A call's arguments would be parsed twice. And one character that is not ASCII
 * makes the engine hold the whole text at two bytes a character, which slows all that is done with it.
 */
const MIN_COSTLY_BYTES = 8;
/** In a stretch. It keeps spans from taking many times the memory of a text that is nothing but such strings. */
const MAX_SHORT_SPANS = 256;
/** A stretch whose spans are denser does not end early, or many small stretches would get round that limit. */
const MIN_BYTES_PER_SPAN = 64;
export const STRETCH_BYTES = 32 * 1024;
const MIN_STRETCH_BYTES = 1024;

const SCHEMA_KEYS = ['"parameters"', '"input_schema"'].map((key) => Buffer.from(key));
/** That of `tools[].function`. With the next limit, it keeps a schema well within the depth that a body may have. */
const MAX_TOOL_DEPTH = 4;
const MAX_SCHEMA_DEPTH = 64;
const MAX_SCHEMA_BYTES = 64 * 1024;
/** Schemas are parsed here before the body is known to be within its limits, so only this many of their values are. */
const MAX_SCHEMA_VALUES = 50_000;

const SPAN_BYTES = 96;
const EDITS_BYTES = 64;
/** Arguments that need edits closer together than this are parsed on every turn. */
const BYTES_PER_ARGUMENT_EDIT = 8;
const SPARE_ARGUMENT_EDITS = 16;

/** In bytes. It is enough for about a thousand long conversations. */
const known = new Memo<number, Stretch>(48 * 2 ** 20, ({ spans }) =>
  spans.reduce((sum, span) => sum + sizeOf(span), 4 * SPAN_BYTES),
);

/**
 * The checksums of stretches that have come once. Most never come again: the end of each turn's history, and all of a
 * single request. So a stretch is fingerprinted and kept only the second time.
 */
const seenOnce = new Int32Array(2 ** 16);

function sizeOf({ edits, editRoom }: Span): number {
  return SPAN_BYTES + (edits ? EDITS_BYTES + edits.byteLength : 0) + (editRoom && 2 * (EDITS_BYTES + editRoom));
}

function editRoomOf({ start, end }: Span): number {
  return SPARE_ARGUMENT_EDITS + Math.floor((end - start) / BYTES_PER_ARGUMENT_EDIT);
}

function spanOf(start: number, end: number, edits: Edits | undefined): Span {
  return {
    start,
    end,
    edits,
    schema: undefined,
    checksum: undefined,
    tokens: undefined,
    asArguments: undefined,
    editRoom: 0,
  };
}

/**
 * Finds the long values of a JSON text. An agent's request is mostly the one before, so a stretch that `owner` has
 * sent twice is not scanned again. A text that is mostly something else, such as short turns, would not repay the
 * search, which then ends early.
 */
export function findLongValues(json: Buffer, takesSchemas: boolean, owner?: string): Stretch[] {
  const scanner = new Scanner(json, takesSchemas ? MAX_SCHEMA_VALUES : 0);
  const recall = owner === undefined || json.length < 4 * MIN_STRETCH_BYTES ? undefined : known.of(owner);
  const seed = recall && Bun.hash.crc32(owner as string);
  const stretches: Stretch[] = [];
  const leastGain = json.length >> 2;
  let found = 0;
  let at = 0;
  for (let depth = 0; at < json.length && at <= 2 * found + leastGain; ) {
    const stretch = recall ? recalled(scanner, recall, seed, at, depth) : scanner.scan(at, depth);
    if (!stretch) return [];
    stretches.push(stretch);
    at += stretch.length;
    depth = stretch.depthAfter;
    found += stretch.spanBytes;
  }
  return found < leastGain || !isUtf8(json.subarray(at)) ? [] : stretches;
}

/** A checksum picks the stretch that may be the same, and only its fingerprint shows that it is. */
function recalled(
  scanner: Scanner,
  recall: Recall<number, Stretch>,
  seed: number | undefined,
  at: number,
  depth: number,
): Stretch | undefined {
  const bytes = (length: number): Buffer => scanner.json.subarray(at, at + length);
  const checksum = Bun.hash.crc32(bytes(STRETCH_BYTES), seed) | 0;
  const earlier = recall.get(checksum);
  // One that ended its text may stand here before anything, even the value of its last key.
  const fits = earlier?.depthBefore === depth && (scanner.json[at + earlier.length] ?? COMMA) === COMMA;
  if (fits && earlier.print === fingerprintOf(bytes(earlier.length))) {
    scanner.spareValues -= earlier.weight;
    return earlier;
  }
  const stretch = scanner.scan(at, depth);
  if (!stretch) return undefined;
  const place = checksum & (seenOnce.length - 1);
  if (seenOnce[place] !== checksum) {
    seenOnce[place] = checksum;
    return stretch;
  }
  for (const span of stretch.spans)
    if (scanner.json[at + span.start + 1] === OPEN_OBJECT) span.editRoom = editRoomOf(span);
  stretch.print = fingerprintOf(bytes(stretch.length));
  recall.set(checksum, stretch);
  return stretch;
}

class Scanner {
  readonly #words: DataView;
  readonly #edits = new EditList();

  constructor(
    readonly json: Buffer,
    public spareValues: number,
  ) {
    this.#words = viewOf(json);
  }

  /**
   * What it finds depends on no byte outside the stretch. That ends at a comma, early if this follows one of the body's
   * own lists, so that the tools begin a stretch however long the messages before them have grown.
   * Undefined if a string or a schema is never closed, or the stretch is not UTF-8.
   */
  scan(from: number, depthBefore: number): Stretch | undefined {
    const { json } = this;
    const stretch: Stretch = { length: 0, depthBefore, depthAfter: 0, spans: [], spanBytes: 0, weight: 0, print: "" };
    let depth = depthBefore;
    let at = from;
    for (; at < json.length; at++) {
      const byte = json[at];
      if (byte === QUOTE) at = this.#string(stretch, from, at);
      else if (byte === COMMA) {
        if (at - from >= STRETCH_BYTES) break;
        const endsList = depth === 1 && json[at - 1] === CLOSE_ARRAY;
        if (endsList && at - from >= Math.max(MIN_STRETCH_BYTES, stretch.spans.length * MIN_BYTES_PER_SPAN)) break;
      } else if (byte === OPEN_OBJECT && depth <= MAX_TOOL_DEPTH && this.#opensSchema(at))
        at = this.#schema(stretch, from, at);
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
      if (at < 0) return undefined;
    }
    if (!isUtf8(json.subarray(from, at))) return undefined;
    stretch.length = at - from;
    stretch.depthAfter = depth;
    for (const { start, end } of stretch.spans) stretch.spanBytes += end - start;
    return stretch;
  }

  /** Returns where it closes. */
  #string({ spans }: Stretch, from: number, start: number): number {
    const { json } = this;
    this.#edits.begin(start);
    const at = this.#wholeCharactersEnd(start + 1);
    if (json[at] !== QUOTE) return uncheckedClosingQuote(json, at);
    const holdsObject = json[start + 1] === OPEN_OBJECT;
    const isWorthIt =
      at - start > MIN_RAW_BYTES ||
      (spans.length < MAX_SHORT_SPANS &&
        at - start > MIN_COSTLY_BYTES &&
        (holdsObject || this.#edits.length > 0 || !this.#isAscii(start, at)));
    if (isWorthIt && this.#colonBefore(start) >= 0) spans.push(spanOf(start - from, at + 1 - from, this.#edits.take()));
    return at;
  }

  /** Passes over the inside of a string, and notes its `\u` escapes. It stops short of the quote at anything unusual. */
  #wholeCharactersEnd(start: number): number {
    const { json } = this;
    for (let from = start; ; ) {
      const at = plainRunEnd(this.#words, from, json.length);
      if (json[at] === QUOTE) return at;
      from = at + escapedWidth(json, at);
      if (from === at) return at;
      this.#edits.decode(at, from);
    }
  }

  /** A native call would need a view, which costs more than a short string's loop. */
  #isAscii(start: number, end: number): boolean {
    let bits = 0;
    for (let at = start; at < end; at++) bits |= this.json[at] as number;
    return bits < 0x80;
  }

  #colonBefore(value: number): number {
    const at = this.json[value - 1] === SPACE ? value - 2 : value - 1;
    return this.json[at] === COLON ? at : -1;
  }

  #opensSchema(at: number): boolean {
    const colon = this.spareValues > 0 ? this.#colonBefore(at) : -1;
    if (colon < 0) return false;
    for (const key of SCHEMA_KEYS) {
      let left = key.length;
      while (left > 0 && this.json[colon - key.length + left - 1] === key[left - 1]) left--;
      if (left === 0) return true;
    }
    return false;
  }

  /** Returns where it closes. A schema that is unusual in any way is left for the body's parser. */
  #schema(stretch: Stretch, from: number, start: number): number {
    const { json } = this;
    let [at, depth, deepest] = [start, 0, 0];
    let isUsual = true;
    this.#edits.begin(start);
    for (; at < json.length; at++) {
      const byte = json[at] as number;
      if (byte === QUOTE) {
        at = this.#wholeCharactersEnd(at + 1);
        if (json[at] === QUOTE) continue;
        isUsual = false;
        at = uncheckedClosingQuote(json, at);
        if (at < 0) return at;
      } else if (byte <= SPACE) {
        if (at - start < MAX_SCHEMA_BYTES) this.#edits.drop(at);
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) deepest = Math.max(deepest, ++depth);
      else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --depth === 0) break;
    }
    if (depth > 0) return -1;
    const length = at + 1 - start;
    if (!isUsual || deepest > MAX_SCHEMA_DEPTH || length < MIN_RAW_BYTES || length > MAX_SCHEMA_BYTES) return at;
    const span = spanOf(start - from, at + 1 - from, this.#edits.take());
    const text = json.toString("utf8", start, at + 1);
    const { weight, longIntegers } = survey(text);
    this.spareValues -= weight;
    const schema = this.spareValues < 0 || longIntegers.length > 0 ? undefined : parsedOrNot(text);
    // Repeated keys, and numbers such as 1.0, are written otherwise once they have been parsed.
    if (!schema || JSON.stringify(schema) !== (span.edits ? respelled(json.subarray(start, at + 1), span.edits) : text))
      return at;
    span.schema = factsOf(schema as JsonObject);
    stretch.spans.push(span);
    stretch.weight += weight;
    return at;
  }
}

function respelled(bytes: Buffer, edits: Edits): string {
  const copy = Buffer.from(bytes);
  return copy.toString("utf8", 0, new Copier(copy, copy).edited(0, copy.length, edits, 0));
}

/** For a text that has been surveyed. */
function parsedOrNot(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
