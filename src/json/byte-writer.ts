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

/** Below this, a loop beats the native call and the view that it needs. */
const SHORT_COPY = 48;
const SCRATCH_BYTES = 256 * 1024;

/** A growing buffer into which deltas are copied in their JSON-escaped form. */
export class ByteWriter {
  length = 0;
  #buffer: Buffer;

  constructor(capacity = 0) {
    this.#buffer = Buffer.allocUnsafe(capacity);
  }

  /** The one writer that the process shares, emptied. Its bytes must be used up before any other code runs. */
  static scratch(): ByteWriter {
    if (scratch.#buffer.length > 16 * SCRATCH_BYTES) scratch = new ByteWriter(SCRATCH_BYTES);
    scratch.length = 0;
    isScratchUsed = true;
    return scratch;
  }

  /** Emptying it leaves the last prompt or reply in its buffer. */
  static wipeScratch(): void {
    if (isScratchUsed) ByteWriter.scratch().#buffer.fill(0);
    isScratchUsed = false;
  }

  bytes(bytes: Uint8Array): void {
    this.#reserve(bytes.length).set(bytes, this.length);
    this.length += bytes.length;
  }

  byte(byte: number): void {
    this.#reserve(1)[this.length++] = byte;
  }

  /** Of a whole number from 0 to 2^31. */
  digits(number: number): void {
    let count = 1;
    for (let power = 10; power <= number; power *= 10) count++;
    const buffer = this.#reserve(count);
    this.length += count;
    for (let at = this.length - 1, rest = number; count > 0; count--, rest = (rest / 10) | 0)
      buffer[at--] = 0x30 + (rest % 10);
  }

  text(text: string): void {
    this.length += this.#reserve(text.length * 3).write(text, this.length);
  }

  /** Writes the inside of a JSON string. */
  delta(delta: Delta): void {
    if (delta.parsed !== undefined) {
      this.text(JSON.stringify(delta.parsed).slice(1, -1));
      return;
    }
    this.range(delta.bytes, delta.start, delta.end);
  }

  range(bytes: Buffer, start: number, end: number): void {
    const buffer = this.#reserve(end - start);
    if (end - start > SHORT_COPY) bytes.copy(buffer, this.length, start, end);
    else for (let from = start, to = this.length; from < end; ) buffer[to++] = bytes[from++] as number;
    this.length += end - start;
  }

  /** The next bytes, for the caller to fill. */
  room(length: number): Buffer {
    const buffer = this.#reserve(length);
    this.length += length;
    return buffer.subarray(this.length - length, this.length);
  }

  /** All that was written, valid until the next write. */
  view(): Buffer {
    return this.#buffer.subarray(0, this.length);
  }

  /** All the deltas that were written, as one. */
  joined(): Delta {
    return Delta.view(this.#buffer, 0, this.length);
  }

  #reserve(extra: number): Buffer {
    if (this.length + extra > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(Math.max(256, this.#buffer.length * 2, this.length + extra));
      this.#buffer.copy(grown, 0, 0, this.length);
      this.#buffer = grown;
    }
    return this.#buffer;
  }
}

let scratch = new ByteWriter(SCRATCH_BYTES);
let isScratchUsed = false;
