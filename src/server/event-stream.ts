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

/**
 * Carries a reply to the client: one write for each network chunk, with heartbeats and backpressure. It encodes into
 * the shared scratch buffer and hands that to its socket at once, so an open stream holds no buffer.
 */
export class EventStream {
  /** Rejects if the call fails before any output. */
  readonly opened: Promise<ReplyStream>;
  #reply: ReplyStream | undefined;
  #isStalled = false;
  #heartbeat: Timer | undefined;

  constructor(
    opening: Promise<ReplyStream>,
    private readonly encoder: StreamEncoder,
    private readonly exchange: Exchange,
    private readonly settings: Settings,
  ) {
    this.opened = opening.then((reply) => {
      this.#reply = reply;
      exchange.markFirstOutput();
      encoder.begin?.(reply);
      return reply;
    });
  }

  async pump(controller: ReadableStreamDirectController): Promise<void> {
    this.#heartbeat = setInterval(this.#beat.bind(this, controller), this.settings.HEARTBEAT_SECS * 1000);
    try {
      // Headers leave only with the first bytes.
      if (!this.#reply) this.#beat(controller);
      // Only what is written before the first `await` shares a system call with them. Later, Bun sends them piecemeal.
      const reply = this.#reply ?? (await this.opened.catch(failedReply));
      let last: Finish | Failure | undefined;
      while (!last) {
        const next = reply.read();
        const batch = Array.isArray(next) ? next : await next;
        last = lastOf(batch);
        const awaitsStore = last?.type === "finish" && this.encoder.beforeFinish;
        if (awaitsStore) batch.pop();
        const draining = this.#write(batch, controller);
        if (draining) await draining;
        if (awaitsStore) {
          last = await this.#confirmed(last as Finish);
          await this.#write([last], controller);
        }
      }
      this.exchange.end(last.type === "failure" ? last.error : undefined);
      controller.close();
    } catch (thrown) {
      this.exchange.end(asGatewayError(thrown));
      await cutOff();
    } finally {
      clearInterval(this.#heartbeat);
    }
  }

  #beat(controller: ReadableStreamDirectController): void {
    if (this.#isStalled) return;
    const out = ByteWriter.scratch();
    this.encoder.heartbeat(out);
    controller.write(out.view());
  }

  /** Returns a promise if the client is behind. Reading waits for it, which holds Bedrock back. */
  #write(batch: ReplyEvent[], controller: ReadableStreamDirectController): Promise<unknown> | undefined {
    const out = ByteWriter.scratch();
    for (const event of batch) this.encoder.write(event, out);
    // Events that the encoder withholds are silence to the client, so they do not put off the heartbeat.
    if (out.length === 0) return undefined;
    this.#heartbeat?.refresh();
    const written = controller.write(out.view());
    return typeof written === "number" ? undefined : this.#drained(written);
  }

  #drained(written: Promise<unknown>): Promise<unknown> {
    const { promise, resolve, reject } = Promise.withResolvers();
    const giveUp = (): void => reject(new GatewayError("request_timeout", "The client stopped reading the reply."));
    const deadline = setTimeout(giveUp, this.settings.CLIENT_STALL_TIMEOUT_SECS * 1000);
    this.#isStalled = true;
    written.then(resolve, () => reject(clientClosed()));
    return promise.finally(() => {
      this.#isStalled = false;
      clearTimeout(deadline);
    });
  }

  async #confirmed(finish: Finish): Promise<Finish | Failure> {
    try {
      await this.encoder.beforeFinish?.(finish);
      return finish;
    } catch (thrown) {
      return { type: "failure", error: asGatewayError(thrown), usage: finish.usage };
    }
  }
}

function lastOf(batch: ReplyEvent[]): Finish | Failure | undefined {
  const last = batch[batch.length - 1];
  return last?.type === "finish" || last?.type === "failure" ? last : undefined;
}

function failedReply(thrown: unknown): Pick<ReplyStream, "read"> {
  return { read: () => [{ type: "failure", error: asGatewayError(thrown) }] };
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
