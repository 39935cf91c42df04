import { BACKSLASH, hexAt, isHighSurrogate, LETTER_U, viewOf } from "./strings.ts";

/**
 * The steps from one spelling of some JSON to the one that `JSON.stringify` writes. Each keeps a number of bytes, and
 * then drops a few or decodes the `\u` escapes that follow. They hold no text, so they may be remembered.
 */
export type Edits = Uint16Array;

const ACTION_BITS = 4;
const MAX_KEPT = 0xffff >> ACTION_BITS;
/** Any lower action is a number of bytes to drop. */
const DECODE = (1 << ACTION_BITS) - 1;

/** Gathers the edits of one value after another. Places must come in order. */
export class EditList {
  readonly #steps: number[] = [];
  #from = 0;

  get length(): number {
    return this.#steps.length;
  }

  begin(at: number): void {
    if (this.#steps.length > 0) this.#steps.length = 0;
    this.#from = at;
  }

  drop(at: number): void {
    const last = this.#steps.length - 1;
    if (at === this.#from && last >= 0 && ((this.#steps[last] as number) & DECODE) < DECODE - 1)
      this.#steps[last] = (this.#steps[last] as number) + 1;
    else this.#add(at, 1);
    this.#from = at + 1;
  }

  /** For the escape of a whole character, inside a string. */
  decode(at: number, end: number): void {
    if (at > this.#from) this.#add(at, DECODE);
    this.#from = end;
  }

  take(): Edits | undefined {
    return this.#steps.length > 0 ? new Uint16Array(this.#steps) : undefined;
  }

  #add(at: number, action: number): void {
    let kept = at - this.#from;
    for (; kept > MAX_KEPT; kept -= MAX_KEPT) this.#steps.push(MAX_KEPT << ACTION_BITS);
    this.#steps.push((kept << ACTION_BITS) | action);
  }
}

const drops = new EditList();

/** The bytes to drop from `source` so that `wanted` is left. Undefined if there are none such, or past `maxSteps`. */
export function dropsTowards(wanted: Buffer, source: Buffer, maxSteps: number): Edits | undefined {
  let matched = 0;
  drops.begin(0);
  for (let at = 0; at < source.length; at++) {
    if (matched < wanted.length && source[at] === wanted[matched]) matched++;
    else {
      drops.drop(at);
      if (drops.length > maxSteps) return undefined;
    }
  }
  return matched === wanted.length ? (drops.take() ?? new Uint16Array()) : undefined;
}

const STRIDE = 32;
/** Above this, a native copy is quicker. */
const MAX_INLINE_BYTES = 4 * STRIDE;

/** Copies from valid UTF-8 to a buffer, or to an earlier place in the same one. It may spoil what follows the copy. */
export class Copier {
  readonly #from: DataView;
  readonly #to: DataView;

  constructor(
    readonly source: Buffer,
    private readonly out: Buffer,
  ) {
    this.#from = viewOf(source);
    this.#to = out === source ? this.#from : viewOf(out);
  }

  /** Returns where the copy ends. */
  range(start: number, end: number, to: number): number {
    const { source, out } = this;
    const length = end - start;
    const hasRoom = out === source ? start - to >= STRIDE : to + length + STRIDE <= out.length;
    if (length > MAX_INLINE_BYTES || !hasRoom || end + STRIDE > source.length) source.copy(out, to, start, end);
    else {
      // Code has an escape in every 20 bytes, and this is four times as fast as a call for each. A double carries any
      // eight bytes exactly unless they spell a NaN, whose last two never stand side by side in UTF-8.
      const [read, written] = [this.#from, this.#to];
      for (let at = 0; at < length; at += STRIDE) {
        written.setFloat64(to + at, read.getFloat64(start + at, true), true);
        written.setFloat64(to + at + 8, read.getFloat64(start + at + 8, true), true);
        written.setFloat64(to + at + 16, read.getFloat64(start + at + 16, true), true);
        written.setFloat64(to + at + 24, read.getFloat64(start + at + 24, true), true);
      }
    }
    return to + length;
  }

  /** Returns where the copy ends. */
  edited(start: number, end: number, edits: Edits, at: number): number {
    const { source, out } = this;
    let [from, to] = [start, at];
    for (let index = 0; index < edits.length; index++) {
      const step = edits[index] as number;
      const stop = from + (step >> ACTION_BITS);
      to = this.range(from, stop, to);
      from = stop;
      if ((step & DECODE) !== DECODE) {
        from += step & DECODE;
        continue;
      }
      // In Chinese, one escape follows another.
      do {
        let code = hexAt(source, from + 2);
        if (isHighSurrogate(code)) {
          from += 6;
          code = 0x10000 + ((code & 0x3ff) << 10) + (hexAt(source, from + 2) & 0x3ff);
        }
        from += 6;
        to = writeCharacter(out, to, code);
      } while (source[from] === BACKSLASH && source[from + 1] === LETTER_U);
    }
    return this.range(from, end, to);
  }
}

const ASCII_SPELLINGS = Array.from({ length: 0x80 }, (_, code) =>
  JSON.stringify(String.fromCharCode(code)).slice(1, -1),
);

function writeCharacter(json: Buffer, at: number, code: number): number {
  let to = at;
  if (code < 0x80) {
    const spelling = ASCII_SPELLINGS[code] as string;
    for (let index = 0; index < spelling.length; index++) json[to++] = spelling.charCodeAt(index);
    return to;
  }
  // UTF-8, without the string that a library call would need for each character.
  const following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  json[to++] = (0xff80 >> following) | (code >> (6 * following));
  for (let shift = 6 * (following - 1); shift >= 0; shift -= 6) json[to++] = 0x80 | ((code >> shift) & 0x3f);
  return to;
}
