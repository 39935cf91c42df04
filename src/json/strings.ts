export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const SPACE = 0x20;
const SLASH = 0x2f;
export const LETTER_U = 0x75;

export function byteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) set[byte] = 1;
  return set;
}

const SHORT_ESCAPE = byteSet('"\\bfnrt');
const HEX_VALUES = Int8Array.from({ length: 256 }, (_, byte) =>
  "0123456789abcdef".indexOf(String.fromCharCode(byte).toLowerCase()),
);

/** The number that four hex digits spell; negative if they are not that. */
export function hexAt(bytes: Uint8Array, at: number): number {
  let value = 0;
  for (let digit = at; digit < at + 4; digit++) value = (value << 4) | (HEX_VALUES[bytes[digit] ?? 0] as number);
  return value;
}

export const isHighSurrogate = (code: number): boolean => code >> 10 === 0x36;
const isLowSurrogate = (code: number): boolean => code >> 10 === 0x37;

/** Whether a cut before `at` would part the two halves of one character. */
export function splitsCharacter(text: string, at: number): boolean {
  return isHighSurrogate(text.charCodeAt(at - 1)) && isLowSurrogate(text.charCodeAt(at));
}

/** A slice, less any half of a character at either end. */
export function sliceWhole(text: string, start: number, end: number): string {
  return text.slice(splitsCharacter(text, start) ? start + 1 : start, splitsCharacter(text, end) ? end - 1 : end);
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * The lowest set bit marks the first of four bytes that is a quote, a backslash or a control character. Flipping bit 1
 * makes a quote 0x20 and keeps the controls below it, so one subtraction borrows for both.
 */
function specials(word: number): number {
  return (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & 0x80808080;
}

function firstMarked(marks: number): number {
  return (31 - Math.clz32(marks & -marks)) >> 3;
}

/**
 * Passes over the inside of a JSON string for as long as it is written as `JSON.stringify` writes text. Stops at the
 * closing quote, at a `\u` or `\/` escape, at anything malformed, or at `end`.
 */
export function plainRunEnd(words: DataView, start: number, end: number): number {
  let at = start;
  while (at < end) {
    if (at + 8 <= end) {
      const low = specials(words.getInt32(at, true));
      const high = specials(words.getInt32(at + 4, true));
      if ((low | high) === 0) {
        at += 8;
        continue;
      }
      at += low === 0 ? 4 + firstMarked(high) : firstMarked(low);
    }
    const byte = words.getUint8(at);
    if (byte === BACKSLASH && at + 1 < end && SHORT_ESCAPE[words.getUint8(at + 1)]) at += 2;
    else if (byte === QUOTE || byte === BACKSLASH || byte < 0x20) return at;
    else at++;
  }
  return end;
}

/** The code of the `\u` escape at a place; negative if there is none. */
function escapeAt(bytes: Buffer, at: number): number {
  return bytes[at] === BACKSLASH && bytes[at + 1] === LETTER_U ? hexAt(bytes, at + 2) : -1;
}

/** The bytes that the `\u` escapes of one whole character take at a place; 0 if there is no such. */
export function escapedWidth(bytes: Buffer, at: number): number {
  const code = escapeAt(bytes, at);
  if (code < 0 || isLowSurrogate(code)) return 0;
  if (!isHighSurrogate(code)) return 6;
  return isLowSurrogate(escapeAt(bytes, at + 6)) ? 12 : 0;
}

/**
 * Where the JSON string whose inside begins at `start` has its closing quote; -1 if it is malformed or not closed
 * before `end`. Since a raw line break is malformed, what passes can be copied into an SSE line.
 */
export function closingQuote(words: DataView, start: number, end: number): number {
  for (let at = plainRunEnd(words, start, end); at < end; at = plainRunEnd(words, at, end)) {
    const byte = words.getUint8(at);
    if (byte === QUOTE) return at;
    const escaped = byte === BACKSLASH && at + 1 < end ? words.getUint8(at + 1) : 0;
    at += 2;
    if (escaped === SLASH) continue;
    if (escaped !== LETTER_U || at + 4 > end) return -1;
    for (let digit = 0; digit < 4; digit++) if (HEX_VALUES[words.getUint8(at++)] === -1) return -1;
  }
  return -1;
}

/** Like `closingQuote`, from any place that is not inside an escape, for a string that something else will check. */
export function uncheckedClosingQuote(bytes: Buffer, from: number): number {
  for (let at = bytes.indexOf(QUOTE, from); at >= 0; at = bytes.indexOf(QUOTE, at + 1)) {
    let before = at;
    while (bytes[before - 1] === BACKSLASH) before--;
    if ((at - before) % 2 === 0) return at;
  }
  return -1;
}

const UNESCAPED = new Uint8Array(256);
for (const letter of '"\\bfnrt') UNESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

/** The UTF-8 of what the inside of a JSON string stands for. Undefined if it has a `\u` or `\/` escape. */
export function unescaped(json: Buffer, start: number, end: number): Buffer | undefined {
  const out = Buffer.allocUnsafe(end - start);
  const words = viewOf(json);
  const outWords = viewOf(out);
  let to = 0;
  for (let at = start; at < end; ) {
    if (at + 4 <= end) {
      const word = words.getInt32(at, true);
      outWords.setInt32(to, word, true);
      const marks = ((word ^ 0x5c5c5c5c) - 0x01010101) & ~word & 0x80808080;
      if (marks === 0) {
        at += 4;
        to += 4;
        continue;
      }
      const plain = (31 - Math.clz32(marks & -marks)) >> 3;
      at += plain;
      to += plain;
    }
    let byte = json[at++] as number;
    if (byte === BACKSLASH) byte = UNESCAPED[json[at++] as number] as number;
    if (byte === 0) return undefined;
    out[to++] = byte;
  }
  return out.subarray(0, to);
}
