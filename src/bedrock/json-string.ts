const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const LETTER_U = 0x75;

function byteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) set[byte] = 1;
  return set;
}

const ESCAPABLE = byteSet('"\\/bfnrt');
const HEX_DIGIT = byteSet("0123456789abcdefABCDEF");

/**
 * Where the JSON string whose inside begins at `start` has its closing quote; -1 if it is malformed or not closed
 * before `end`. Since a raw line break is malformed, what passes can be copied into an SSE line.
 */
export function closingQuote(bytes: Uint8Array, start: number, end: number): number {
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) return at;
    if (byte < 0x20) return -1;
    if (byte !== BACKSLASH) continue;
    const escaped = bytes[++at] as number;
    if (escaped === LETTER_U) {
      for (let digit = 0; digit < 4; digit++) if (!HEX_DIGIT[bytes[++at] as number]) return -1;
    } else if (!ESCAPABLE[escaped]) return -1;
  }
  return -1;
}
