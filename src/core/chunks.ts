const POOL_BYTES = 8192;
const MAX_POOLED_BYTES = 1024;

let pool = new ArrayBuffer(0);
let used = 0;

/**
 * A network chunk's bytes, in a form of which views are cheap. Asking a small chunk for its `buffer` makes the engine
 * build one, which costs more than a copy. No part of a pool is ever written twice, so a view may be kept.
 */
export function asBuffer(chunk: Uint8Array): Buffer {
  if (chunk.length > MAX_POOLED_BYTES) return Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
  if (used + chunk.length > pool.byteLength) [pool, used] = [new ArrayBuffer(POOL_BYTES), 0];
  const copy = Buffer.from(pool, used, chunk.length);
  copy.set(chunk);
  used += chunk.length;
  return copy;
}

/** Lets go of the last replies' bytes. Views of them stay good. */
export function dropChunkPool(): void {
  if (used > 0) [pool, used] = [new ArrayBuffer(0), 0];
}
