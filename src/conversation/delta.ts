const NO_BYTES = Buffer.alloc(0);

/**
 * A piece of text, reasoning or tool arguments. On the hot path it is a view of the still JSON-escaped bytes inside
 * a network chunk, which an encoder copies out unread.
 */
export class Delta {
  readonly type = "delta";

  private constructor(
    readonly bytes: Buffer,
    readonly start: number,
    readonly end: number,
    /** Set when the delta was made from a string; it then has no bytes. */
    readonly parsed: string | undefined,
  ) {}

  /** `start` to `end` must be the inside of a valid JSON string. */
  static view(bytes: Buffer, start: number, end: number): Delta {
    return new Delta(bytes, start, end, undefined);
  }

  static of(text: string): Delta {
    return new Delta(NO_BYTES, 0, 0, text);
  }

  get text(): string {
    return this.parsed ?? JSON.parse(`"${this.bytes.toString("utf8", this.start, this.end)}"`);
  }

  /** Roughly its length in bytes, without decoding it. */
  get size(): number {
    return this.parsed?.length ?? this.end - this.start;
  }
}
