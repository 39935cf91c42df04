/** A fixed run of at least four bytes, compared four at a time. */
export class BytePattern {
  readonly length: number;
  readonly #words: Int32Array;
  /** The last four bytes, which may overlap the last whole word. */
  readonly #tail: number;

  constructor(pattern: string | Uint8Array) {
    const bytes = Buffer.from(pattern);
    this.length = bytes.length;
    this.#words = Int32Array.from({ length: bytes.length >> 2 }, (_, index) => bytes.readInt32LE(index * 4));
    this.#tail = bytes.readInt32LE(bytes.length - 4);
  }

  /** The caller makes sure that `length` bytes lie at `at`. */
  isAt(view: DataView, at: number): boolean {
    const words = this.#words;
    for (let index = 0; index < words.length; index++) {
      if (view.getInt32(at + index * 4, true) !== words[index]) return false;
    }
    return view.getInt32(at + this.length - 4, true) === this.#tail;
  }

  isWithin(view: DataView, at: number, end: number): boolean {
    return at + this.length <= end && this.isAt(view, at);
  }
}
