import type { Settings } from "../config/settings.ts";
import { ByteWriter } from "../conversation/byte-writer.ts";
import { asGatewayError, GatewayError } from "../conversation/errors.ts";
import type { Failure, Finish, ReplyEvent } from "../conversation/events.ts";
import type { ReplyStream } from "../inference/attempt.ts";
import type { Exchange } from "../inference/exchange.ts";

/** Writes one reply as an API's SSE. Its first `write` or `heartbeat` also writes whatever opens the stream. */
export interface StreamEncoder {
  /** Called before the first event, unless the call failed. Heartbeats may have come earlier. */
  begin?(reply: ReplyStream): void;
  write(event: ReplyEvent, out: ByteWriter): void;
  /** Writes what this API's clients count as a sign of life. */
  heartbeat(out: ByteWriter): void;
  /** Awaited before a `finish` is written. If it rejects, the reply fails instead. */
  beforeFinish?(finish: Finish): Promise<void> | undefined;
}

const SCRATCH_BYTES = 256 * 1024;

/** Every stream encodes into this and hands it to its socket in the same turn, so an open stream holds no buffer. */
let scratch = new ByteWriter(SCRATCH_BYTES);

function emptyScratch(): ByteWriter {
  if (scratch.length > 16 * SCRATCH_BYTES) scratch = new ByteWriter(SCRATCH_BYTES);
  scratch.length = 0;
  return scratch;
}

export function lastOf(batch: ReplyEvent[]): Finish | Failure | undefined {
  const last = batch[batch.length - 1];
  return last?.type === "finish" || last?.type === "failure" ? last : undefined;
}

/** Carries a reply to the client: one write for each network chunk, with heartbeats and backpressure. */
export class EventStream {
  #reply: ReplyStream | undefined;
  #error: GatewayError | undefined;

  constructor(
    private readonly exchange: Exchange,
    private readonly encoder: StreamEncoder,
    private readonly settings: Settings,
  ) {}

  /** Rejects if the call fails before any output. */
  async firstBatch(opening: Promise<ReplyStream>): Promise<ReplyEvent[]> {
    this.#reply = await opening;
    this.exchange.markFirstOutput();
    this.encoder.begin?.(this.#reply);
    return this.#reply.read();
  }

  /** The whole body, for a reply that ended in its first batch. */
  async whole(batch: ReplyEvent[]): Promise<Uint8Array> {
    const bytes = await this.#encodeLast(batch);
    this.exchange.end(this.#error);
    return bytes;
  }

  body(first: ReplyEvent[] | Promise<ReplyEvent[]>): ReadableStream {
    // Handed over in a box, so that the stream does not keep its first batch alive.
    const box = [first];
    return new ReadableStream({
      type: "direct",
      pull: (controller) => this.#pump(controller, box),
      cancel: () => this.exchange.cancel(clientClosed()),
    });
  }

  async #pump(
    controller: ReadableStreamDirectController,
    box: (ReplyEvent[] | Promise<ReplyEvent[]>)[],
  ): Promise<void> {
    let stalled = false;
    const beat = (): void => {
      if (stalled) return;
      const out = emptyScratch();
      this.encoder.heartbeat(out);
      controller.write(out.view());
    };
    const heartbeat = setInterval(beat, this.settings.HEARTBEAT_SECS * 1000);
    try {
      // Headers leave only with the first bytes.
      if (!Array.isArray(box[0])) beat();
      let batch = await Promise.resolve(box.pop() as ReplyEvent[]).catch(failureBatch);
      for (;;) {
        const isLast = lastOf(batch) !== undefined;
        if (isLast) clearInterval(heartbeat);
        const bytes = isLast ? await this.#encodeLast(batch) : this.#encode(batch);
        if (bytes.length > 0) {
          const written = controller.write(bytes);
          if (typeof written !== "number") {
            stalled = true;
            await this.#drained(written);
            stalled = false;
          }
          if (!isLast) heartbeat.refresh();
        }
        if (isLast) break;
        batch = await (this.#reply as ReplyStream).read();
      }
      this.exchange.end(this.#error);
      controller.close();
    } catch (thrown) {
      this.exchange.end(asGatewayError(thrown));
      await cutOff();
    } finally {
      clearInterval(heartbeat);
    }
  }

  /** Reading waits for this, which holds Bedrock back. */
  #drained(written: Promise<unknown>): Promise<unknown> {
    const { promise, resolve, reject } = Promise.withResolvers();
    const stalled = (): void => reject(new GatewayError("request_timeout", "The client stopped reading the reply."));
    const deadline = setTimeout(stalled, this.settings.CLIENT_STALL_TIMEOUT_SECS * 1000);
    written.then(resolve, () => reject(clientClosed()));
    return promise.finally(() => clearTimeout(deadline));
  }

  /** The bytes are valid only until the next await. */
  #encode(batch: ReplyEvent[]): Buffer {
    const out = emptyScratch();
    for (const event of batch) this.encoder.write(event, out);
    return out.view();
  }

  /** The bytes are the caller's to keep. */
  async #encodeLast(batch: ReplyEvent[]): Promise<Uint8Array> {
    let last = batch.at(-1) as Finish | Failure;
    let earlier: Uint8Array | undefined;
    if (last.type === "finish" && this.encoder.beforeFinish) {
      earlier = new Uint8Array(this.#encode(batch.slice(0, -1)));
      try {
        await this.encoder.beforeFinish(last);
      } catch (thrown) {
        last = { type: "failure", error: asGatewayError(thrown), usage: last.usage };
      }
    }
    if (last.type === "failure") this.#error = last.error;
    return earlier ? Buffer.concat([earlier, this.#encode([last])]) : new Uint8Array(this.#encode(batch));
  }
}

function failureBatch(thrown: unknown): ReplyEvent[] {
  return [{ type: "failure", error: asGatewayError(thrown) }];
}

export function clientClosed(): GatewayError {
  return new GatewayError("client_closed", "The client closed the connection.");
}

/**
 * Awaited in a stream's `pull`, this drops the connection without the closing chunk, so that no client takes what it
 * got for a whole reply. It gives no reason, since Bun would print one among the JSON log lines.
 */
export function cutOff(): Promise<never> {
  return Promise.reject();
}
