import { fingerprintOf, Memo } from "../json/fingerprints.ts";

/** A multiple of SHA-256's block, so that a hasher which stops there holds none of the bytes. */
export const STEP_BYTES = 64 * 1024;
const FIRST_REACH = 2 * STEP_BYTES;
/** Enough for 512 MB of open conversations. */
const MAX_STATES = 8192;

/**
 * The SHA-256 of request bodies. An agent's call begins as its last one did, up to the cache point that has moved, so
 * hashing goes on from the last step that the two share. A fingerprint is over ten times faster than the hash.
 */
export class PayloadHasher {
  readonly #states = new Memo<string, Bun.CryptoHasher>(MAX_STATES);

  hash(body: Uint8Array, owner: string): string {
    if (body.length < STEP_BYTES) return Bun.SHA256.hash(body, "hex");
    const states = this.#states.of(owner);
    let state = new Bun.CryptoHasher("sha256");
    let print: string | undefined;
    let at = 0;
    // The body may never come again, so the states reach at most twice as far as what was known of it, and a little more.
    for (let reach = FIRST_REACH; at + STEP_BYTES <= Math.min(reach, body.length); at += STEP_BYTES) {
      const step = body.subarray(at, at + STEP_BYTES);
      print = fingerprintOf(step, print);
      const known = states.get(print);
      state = known ?? state.copy().update(step);
      if (known) reach += 2 * STEP_BYTES;
      else states.set(print, state);
    }
    return state.copy().update(body.subarray(at)).digest("hex");
  }
}
