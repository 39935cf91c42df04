import { connectionError, cutShort } from "../aws/errors.ts";
import type { BatchSink, ReplyEvent, ReplyStream } from "../conversation/events.ts";
import type { ReplyRules, RuledSink } from "../conversation/reply-rules/rules.ts";
import { withRules } from "../conversation/reply-rules/rules.ts";
import { asBuffer } from "../core/chunks.ts";
import type { GatewayError } from "../core/errors.ts";
import { asGatewayError } from "../core/errors.ts";
import type { Usage } from "../core/usage.ts";
import type { Call, Incoming, OpenReader, Progress, ReplyReader } from "./call.ts";

/** For a reply that is read into events, streamed or not. It is ready at its first output. */
export function eventReply(
  open: OpenReader,
  rules: ReplyRules,
  streamed: boolean,
  inputTokens: number,
  likelyTier?: string,
): Call<ReplyStream>["receive"] {
  return async (incoming) => {
    const whole = streamed ? undefined : await incoming.bytes();
    // InvokeModel names the tier in a header, and the other formats at the reply's end.
    const tier = likelyTier && (incoming.headers.get("x-amzn-bedrock-service-tier") ?? likelyTier);
    return new EventReply(incoming, open, rules, inputTokens, tier).begin(whole);
  };
}

/**
 * Takes a reply from its lane's reader through the rules to the client, and sees that it is charged however it ends.
 * The client's side may end first, by a stop sequence or by leaving; Bedrock's may then be read on for its counts.
 */
class EventReply implements ReplyStream {
  readonly #reader: ReplyReader;
  readonly #ruled: RuledSink;
  readonly #progress: Progress & { reasoningBytes: number; serviceTier?: string } = {
    outputBytes: 0,
    reasoningBytes: 0,
  };
  #batch: ReplyEvent[] = [];
  #inReasoning = false;
  #isClientDone = false;
  #isUpstreamDone = false;
  /** While reading on: the output at which to give up. */
  #giveUpAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly incoming: Incoming,
    open: OpenReader,
    rules: ReplyRules,
    readonly inputTokens: number,
    readonly serviceTier: string | undefined,
  ) {
    this.#progress.serviceTier = serviceTier;
    this.#ruled = withRules(rules, this.#toClient.bind(this));
    this.#reader = open(this.#fromUpstream.bind(this));
  }

  async begin(whole: Buffer | undefined): Promise<this> {
    this.incoming.onInterrupt(this.#interrupt.bind(this));
    if (whole) {
      this.#take(whole);
      this.#take(undefined);
    }
    while (this.#batch.length === 0) await this.#readChunk();
    const [first] = this.#batch;
    if (first?.type === "failure") throw first.error;
    return this;
  }

  async pipe(sink: BatchSink): Promise<void> {
    for (let isOver = false; !isOver; ) {
      // The same as `#readChunk`, without a promise of its own for each token.
      while (this.#batch.length === 0) {
        try {
          this.#take((await this.incoming.read()).value);
        } catch (thrown) {
          this.#breakOff(connectionError(thrown));
        }
      }
      const batch = this.#batch;
      this.#batch = [];
      isOver = this.#isClientDone;
      const behind = sink(batch);
      if (!behind) continue;
      if (!isOver) this.incoming.pause();
      await behind;
    }
  }

  #readChunk(): Promise<void> {
    return this.incoming.read().then(
      ({ value }) => this.#take(value),
      (thrown) => this.#breakOff(connectionError(thrown)),
    );
  }

  /** Undefined is the end of the body. It never throws, so a fault of a reader is not taken for one of the network. */
  #take(chunk: Uint8Array | undefined): void {
    if (this.#isUpstreamDone) return;
    try {
      if (chunk) this.#reader.push(asBuffer(chunk));
      else this.#reader.end();
      if (this.#isUpstreamDone) return;
      if (!chunk) this.#breakOff(cutShort());
      else if (!this.#isClientDone) this.#ruled.afterChunk?.();
      else if (this.#progress.outputBytes > this.#giveUpAt) this.#settle(true);
    } catch (thrown) {
      this.#breakOff(asGatewayError(thrown));
    }
  }

  #fromUpstream(event: ReplyEvent): void {
    if (this.#isUpstreamDone) return;
    const progress = this.#progress;
    if (event.type === "delta") {
      progress.outputBytes += event.size;
      if (this.#inReasoning) progress.reasoningBytes += event.size;
    } else if (event.type === "start") this.#inReasoning = event.kind === "reasoning";
    else if (event.type === "forwarded") progress.outputBytes += event.outputBytes ?? 0;
    else if (event.type === "finish" || event.type === "failure") {
      progress.usage = event.usage;
      if (event.type === "finish") progress.serviceTier = event.details?.serviceTier?.type ?? this.serviceTier;
      event.usage = this.#settle(event.usage !== undefined || this.#isClientDone);
    }
    if (!this.#isClientDone) this.#ruled.accept(event);
  }

  #toClient(event: ReplyEvent): void {
    if (this.#isClientDone) return;
    this.#batch.push(event);
    if (event.type !== "finish" && event.type !== "failure") return;
    this.#isClientDone = true;
    const type = this.#progress.serviceTier;
    if (type && event.type === "finish") event.details = { ...event.details, serviceTier: { type } };
    this.incoming.conclude(event);
    if (!this.#isUpstreamDone) event.usage = this.#abandon();
  }

  #breakOff(error: GatewayError): void {
    // Bedrock bills a reply that the gateway could not read.
    const usage = this.#settle(error.code === "internal_error" || this.#isClientDone);
    this.#toClient({ type: "failure", error, usage });
  }

  #interrupt(error: GatewayError): void {
    const isClientGone = error.code === "client_closed" || error.code === "request_timeout";
    if (isClientGone) this.#toClient({ type: "failure", error });
    else if (error.code === "upstream_timeout") this.#breakOff(error);
    else this.#toClient({ type: "failure", error, usage: this.#settle(true) });
  }

  /** Only Bedrock knows what a file costs and what came from the cache, and most formats say so last. */
  #abandon(): Usage | undefined {
    const spareBytes = this.#reader.usageSoFar?.()?.prompt ? 0 : this.incoming.readOn();
    if (spareBytes === 0) return this.#settle(true);
    this.#giveUpAt = this.#progress.outputBytes + spareBytes;
    queueMicrotask(async () => {
      while (!this.#isUpstreamDone) await this.#readChunk();
    });
    return this.incoming.usageAt(this.#progress);
  }

  /** Returns what was charged. A call that had begun to answer always is. */
  #settle(isBilled: boolean): Usage | undefined {
    const progress = this.#progress;
    if (this.#isUpstreamDone) return progress.usage;
    this.#isUpstreamDone = true;
    progress.usage ??= this.#reader.usageSoFar?.();
    progress.usage = isBilled || progress.outputBytes > 0 ? this.incoming.usageAt(progress) : undefined;
    this.incoming.settle(progress.usage, progress.serviceTier);
    return progress.usage;
  }
}
