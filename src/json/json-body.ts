import { ByteWriter } from "./byte-writer.ts";
import { Copier } from "./edits.ts";
import type { JsonObject } from "./json.ts";
import { RawArguments } from "./raw-arguments.ts";
import { RawSchema } from "./raw-schema.ts";
import { RawText } from "./raw-text.ts";
import { QUOTE } from "./strings.ts";

type Unread = RawText | RawSchema | RawArguments;

interface Slot {
  holder: JsonObject;
  key: string;
  value: Unread;
}

interface Gap {
  start: number;
  end: number;
  value: Unread;
}

const ESCAPED_SURROGATE = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;
/** While JSON is written, a string that opens with this takes the place of each unread value. No client can guess it. */
const MARK = `~${crypto.getRandomValues(Buffer.alloc(12)).toString("base64url")}`;
const MARK_BYTES = Buffer.from(MARK);
/** As many as a long conversation needs are made only once. */
const MAX_KEPT_STAND_INS = 4096;
const standIns: string[] = [];

/** A request body: the bytes of `JSON.stringify`, less any half characters. Unread values are copied only to be sent. */
export class JsonBody {
  readonly length: number;
  // Not `#` fields, which `Bun.deepEquals` would not compare.
  private readonly json: Buffer;
  private readonly gaps: Gap[];

  constructor(root: object) {
    const slots: Slot[] = [];
    // A `toJSON` would take the whole value off the engine's fast path, so stand-ins take their places for the moment.
    try {
      swapInStandIns(root, slots);
      this.json = withWholeCharacters(JSON.stringify(root));
    } finally {
      for (const { holder, key, value } of slots) holder[key] = value;
    }
    this.gaps = gapsIn(this.json, slots);
    this.length = this.json.length;
    for (const { start, end, value } of this.gaps) this.length += lengthOf(value) - (end - start);
  }

  /** The bytes as views, with no unread text copied. */
  get parts(): Buffer[] {
    let from = 0;
    const parts = this.gaps.flatMap(({ start, end, value }) => {
      const before = this.json.subarray(from, start);
      from = end;
      return [before, value instanceof RawArguments ? new JsonBody(value.toJSON()).bytes() : value.bytes];
    });
    return [...parts, this.json.subarray(from)];
  }

  bytes(): Buffer {
    return this.gaps.length === 0 ? this.json : this.#writeTo(Buffer.allocUnsafe(this.length));
  }

  /** The same bytes without a buffer of their own: they must be used up before any other code runs. */
  borrowBytes(): Buffer {
    return this.gaps.length === 0 ? this.json : this.#writeTo(ByteWriter.scratch().room(this.length));
  }

  #writeTo(out: Buffer): Buffer {
    const written = new Copier(this.json, out);
    let unread = written;
    let [from, to] = [0, 0];
    for (const { start, end, value } of this.gaps) {
      to = written.range(from, start, to);
      from = end;
      if (value instanceof RawArguments) {
        const { text, facts } = value;
        if (unread.source !== text.source) unread = new Copier(text.source, out);
        to = unread.edited(text.start, text.end, facts.edits, to);
      } else to += value.source.copy(out, to, value.start, value.end);
    }
    written.range(from, this.json.length, to);
    return out;
  }
}

function lengthOf(value: Unread): number {
  return value instanceof RawArguments ? value.facts.length : value.end - value.start;
}

function swapInStandIns(value: object, slots: Slot[]): void {
  if (Array.isArray(value)) {
    for (const item of value) if (typeof item === "object" && item) swapInStandIns(item, slots);
    return;
  }
  const holder = value as JsonObject;
  for (const key in holder) {
    const item = holder[key];
    if (typeof item !== "object" || !item) continue;
    if (item instanceof RawText || item instanceof RawArguments || item instanceof RawSchema)
      holder[key] = standIn(slots.push({ holder, key, value: item }) - 1);
    else swapInStandIns(item, slots);
  }
}

function standIn(index: number): string {
  if (index === standIns.length && index < MAX_KEPT_STAND_INS) standIns.push(MARK + index);
  return standIns[index] ?? MARK + index;
}

/** Clients cut strings inside an emoji, and Bedrock refuses the half that is left. */
function withWholeCharacters(json: string): Buffer {
  const bytes = Buffer.from(json);
  if (!bytes.includes("\\ud")) return bytes;
  return Buffer.from(json.replace(ESCAPED_SURROGATE, (found) => (found === "\\\\" ? found : "\ufffd")));
}

/** Where each stand-in begins and ends, with the value that goes there. One whose holder is shared stands twice. */
function gapsIn(json: Buffer, slots: Slot[]): Gap[] {
  const gaps: Gap[] = [];
  for (let end = 0; slots.length > 0; ) {
    const start = json.indexOf(MARK_BYTES, end);
    if (start < 0) break;
    let index = 0;
    for (end = start + MARK.length; json[end] !== QUOTE; end++) index = index * 10 + (json[end] as number) - 0x30;
    const { value } = slots[index] as Slot;
    gaps.push(value instanceof RawText ? { start, end, value } : { start: start - 1, end: end + 1, value });
  }
  return gaps;
}
