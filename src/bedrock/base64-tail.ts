import { QUOTE } from "../conversation/json-string.ts";

const PAD = 0x3d;
const NO_DIGIT = 64;
const DIGITS = new Uint8Array(256).fill(NO_DIGIT);
for (let value = 0; value < 64; value++) DIGITS[btoa(String.fromCharCode(value << 2)).charCodeAt(0)] = value;

/**
 * Decodes, in place, base64 that runs from `start` to a closing quote, and returns where the result ends. Returns -1
 * and changes nothing if anything else is in the way. For a token's few bytes, a native call costs several times more.
 */
export function decodeTail(bytes: Buffer, start: number, end: number): number {
  let last = start;
  while (last < end && DIGITS[bytes[last] as number] !== NO_DIGIT) last++;
  let quote = last;
  while (quote < end && bytes[quote] === PAD) quote++;
  if (quote === end || bytes[quote] !== QUOTE || (quote - start) % 4 !== 0 || quote - last > 2) return -1;
  const digit = (at: number): number => (DIGITS[bytes[at] as number] as number) & 63;
  let to = start;
  for (let at = start; at < quote; at += 4) {
    const bits = (digit(at) << 18) | (digit(at + 1) << 12) | (digit(at + 2) << 6) | digit(at + 3);
    bytes[to++] = bits >> 16;
    bytes[to++] = bits >> 8;
    bytes[to++] = bits;
  }
  return to - (quote - last);
}
