import { brokenReply } from "./errors.ts";

export const PRELUDE_BYTES = 12;
export const CHECKSUM_BYTES = 4;
/** The event stream format's own limits: 16 MiB of payload and 128 KiB of headers. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024 + 128 * 1024;

function checksum(words: DataView, start: number, end: number): number {
  return Bun.hash.crc32(new Uint8Array(words.buffer, words.byteOffset + start, end - start)) | 0;
}

/** Throws unless the four bytes at `end` are the checksum of those from `start`. */
export function verifyChecksum(words: DataView, start: number, end: number): void {
  if (checksum(words, start, end) !== words.getInt32(end)) throw brokenReply("has a frame with a bad checksum");
}

/** Short frames repeat a few hundred preludes. By frame length: the headers length and checksum last found good. */
const goodPreludes = new Int32Array(2 * 1024).fill(-1);

/** Checks the prelude first, so that nothing is allocated for a length that is corrupt or absurd. */
export function frameLength(words: DataView, at: number): number {
  const length = words.getUint32(at);
  const headersLength = words.getUint32(at + 4);
  const claimed = words.getInt32(at + 8);
  const isShort = 2 * length < goodPreludes.length;
  if (isShort && goodPreludes[2 * length] === headersLength && goodPreludes[2 * length + 1] === claimed) return length;
  verifyChecksum(words, at, at + 8);
  if (length < PRELUDE_BYTES + headersLength + CHECKSUM_BYTES || length > MAX_FRAME_BYTES) {
    throw brokenReply("has a frame of impossible length");
  }
  if (isShort) goodPreludes.set([headersLength, claimed], 2 * length);
  return length;
}

/** Any bytes, followed by their CRC32 XOR this in little-endian order, have a CRC32 of 0: the state in which it starts. */
const RESTART = 0x6dd90a9d;

/**
 * Checks all the whole frames from `start` with one native call, which costs far less than a call each. For its
 * duration every frame's checksum is rewritten to restart the CRC, so the run comes to 0 just if each frame is intact.
 * Returns where the run ends, or `start` if some frame in it is bad.
 */
export function verifiedUpTo(words: DataView, start: number): number {
  let end = start;
  while (end + PRELUDE_BYTES <= words.byteLength) {
    const length = words.getUint32(end);
    if (length < PRELUDE_BYTES + CHECKSUM_BYTES || end + length > words.byteLength) break;
    end += length;
    words.setInt32(end - CHECKSUM_BYTES, words.getInt32(end - CHECKSUM_BYTES) ^ RESTART, true);
  }
  const isIntact = checksum(words, start, end) === 0;
  for (let at = start; at < end; ) {
    at += words.getUint32(at);
    words.setInt32(at - CHECKSUM_BYTES, words.getInt32(at - CHECKSUM_BYTES, true) ^ RESTART);
  }
  return isIntact ? end : start;
}
