import type { CacheMiss } from "./cache-miss.ts";
import type { Closable } from "./clock.ts";
import { clock } from "./clock.ts";
import type { GatewayError } from "./errors.ts";
import { addUsage, type Usage } from "./usage.ts";

export interface ModelIds {
  /** Goes to Bedrock, prefix and all. */
  callId: string;
  /** The foundation model behind the call id, in lower case. Only for looking things up. */
  matchId: string;
  /** The profile prefix of the call id, such as `us.`. */
  geography?: string;
  /** Whether Bedrock's catalog has the model. */
  isListed?: boolean;
}

/** Where a call goes. Bedrock keeps quotas and prompt caches apart for each. */
export interface Target {
  /** The gateway's name for an AWS account. */
  account: string;
  region: string;
}

/** What a call may use, known before it is made. */
export interface Estimate {
  inputTokens: number;
  /** An upper bound, files included. */
  mostInputTokens?: number;
  /** Undefined when the model's own maximum applies. */
  maxTokens?: number;
  units?: Usage["units"];
  /** Set if it stands for so many calls of about one size. A budget must have room for all but the last. */
  calls?: number;
  /** Why its cost has no upper bound, if it has none. */
  unbounded?: string;
  /** The part of `inputTokens` that the conversation's previous turn would have left in the cache. */
  likelyCached?(): number;
}

/** What was decided for one call, for the debug log and `explain`. It holds nothing of the prompt. */
export interface CallTrace extends Estimate {
  lane: string;
  /** Why the call takes that lane. */
  why: string;
  repairs?: Iterable<string>;
  cache?: { places: string[]; decisions: string[] };
  thinkingBudget?: number;
}

/** A call that failed, or a model that was passed over without one. Its names are those of the log. */
export interface FailedTry extends Partial<Target> {
  model?: string;
  code: string;
  upstream?: string;
  aws_request_id?: string;
}

const MAX_FAILURES_KEPT = 16;

export const PRIORITIES = ["high", "normal", "low"] as const;
export type Priority = (typeof PRIORITIES)[number];
/** In the queue, a batch's calls come after those of any key. */
export const RANKS = [...PRIORITIES, "batch"] as const;
export type QueueRank = (typeof RANKS)[number];

/** Marks a request as a line of a batch. */
export interface BatchLine {
  /** Set when the request arrives. */
  exchange?: Exchange;
  /** Takes its calls, as a `Diversion` of inference/batch-lines.ts. Such a request is neither counted nor logged. */
  divert?: unknown;
  /** Bedrock has answered it already, so its links are not fetched again. */
  isAnswered?: boolean;
}

/** Whoever holds the key that a request came with. */
export interface Caller {
  /** Owns what the caller stores. */
  id: string;
  /** With `id`, these find a person again. */
  user?: string;
  teamId?: string;
  /** The service tiers that it may ask for. All if unset. */
  tiers?: readonly string[];
  /** Names it in traces and reports. */
  name?: string;
  /** Names and tags its AWS sessions. */
  teamTag?: string;
  /** Callers with the same one have one share of the gateway and of the queue between them. `id` if unset. */
  shareId?: string;
  /** Goes to Bedrock as request metadata, and holds only what Bedrock allows there. */
  metadata?: Record<string, string>;
  /** The profile prefix, such as `eu.`, of the geography that its key and its team keep it in. */
  geography?: string;
  /** Set for a caller who is known and may not call, such as the holder of a revoked key. */
  refusal?: GatewayError;
  /** The `refusal` that it would have if it were looked up now, for a request that has lasted. */
  refusalNow?(): GatewayError | undefined;
  /** In the queue for quota. Normal if unset. */
  priority?: Priority;
  /** More calls to Bedrock than this at once wait their turn. */
  maxConcurrent?: number;
  /** The operator's cap on every call's output limit. */
  maxOutputTokens?: number;
  /** Hears of the request before its route does, to learn the user and the tags that it names. */
  readClaims?(headers: Headers, body: unknown): void;
  /** Adds to the response's headers. */
  addHeaders?(exchange: Exchange, headers: Record<string, string>): void;
  /** Whether the caller may see and call a model. */
  allows?(model: ModelIds): boolean;
  /**
   * Runs once for a request, before anything is fetched or stored for it. Throws a GatewayError to refuse. A request
   * that `isFree` uses no tokens and no money.
   */
  admit?(exchange: Exchange, isFree: boolean): void | Promise<void>;
  /** Sets aside what the request's calls to a model may use, in place of any earlier reservation. Throws to refuse. */
  reserve?(exchange: Exchange, model: ModelIds, estimate: Estimate): void | Promise<void>;
}

export interface ExchangeObserver {
  /** The request is about to keep so many more bytes in memory. Throws a GatewayError to refuse. */
  holding?(exchange: Exchange, bytes: number): void;
  /** A call is about to leave for Bedrock. */
  calling?(exchange: Exchange, call: CallTrace): void;
  firstOutput?(exchange: Exchange): void;
  /** Called exactly once, however the request ends. */
  ended(exchange: Exchange): void;
}

export function shareOf({ shareId, id }: Caller): string {
  return shareId ?? id;
}

export const ANONYMOUS: Caller = { id: "" };

/** One client request, from its arrival to its last byte. It holds no prompt or completion text. */
export class Exchange {
  readonly startedAt = clock.elapsed();
  caller = ANONYMOUS;
  streamed = false;
  line: BatchLine | undefined;
  /** While it is open: the bytes of request that it holds, and its place among the open requests. */
  admission: { heldBytes: number } | undefined;
  index = 0;
  /** The model and target of the latest call to Bedrock. */
  model: ModelIds | undefined;
  target: Target | undefined;
  serviceTier: string | undefined;
  awsRequestId: string | undefined;
  /** When that call left, by `clock.elapsed`, and its output limit. */
  calledAt = 0;
  outputLimit: number | undefined;
  /** The model's name as the client wrote it, and the name of the fallback that served in its place. */
  askedModel: string | undefined;
  fallback: string | undefined;
  failures: FailedTry[] | undefined;
  /** The cap of the key and of the alias that was asked for, which its fallbacks inherit. */
  outputCap: number | undefined;
  /** All calls to Bedrock, and those of them that repeated one which had failed. */
  calls = 0;
  retries = 0;
  /** How long it has waited for quota, and how many of its calls Bedrock throttled. */
  queuedMs = 0;
  throttles = 0;
  /** Tokens of quota, over the calls that Bedrock took: those set aside at their start, and those used in the end. */
  reservedTokens = 0;
  quotaTokens = 0;
  /** The sum over all the calls that Bedrock bills. */
  usage: Usage | undefined;
  /**
   * In dollars, once the exchange has ended. Undefined when pricing is off or the price is unknown. An estimate is at
   * the highest price of the model's family.
   */
  cost: { usd: number; savedUsd: number; isEstimate?: boolean } | undefined;
  cacheMiss: CacheMiss | undefined;
  stopReason: string | undefined;
  error: GatewayError | undefined;
  firstOutputMs: number | undefined;
  /** Set when the exchange ends. */
  durationMs: number | undefined;
  /** Added to the closing log line. */
  logFields: Record<string, unknown> | undefined;
  /** Why the work must stop: the client left or stalled, or the gateway is shutting down. */
  cancelled: GatewayError | undefined;
  /** Hears that a call is within its caller's limits, before it waits for quota. */
  onReserved: (() => void) | undefined;
  /** Set while a call that was cut off is still being counted. It makes that call settle at once. */
  #hurry: (() => void) | undefined;
  #waits = 0;
  #waitingSince = 0;
  readonly #onCancel: ((reason: GatewayError) => void)[] = [];

  constructor(
    readonly id: string,
    /** Such as `chat`; it opens the log messages. */
    readonly api: string,
    readonly request: Request,
    private readonly observers: readonly ExchangeObserver[],
  ) {}

  onCancel(listener: (reason: GatewayError) => void): void {
    if (this.cancelled) listener(this.cancelled);
    else this.#onCancel.push(listener);
  }

  offCancel(listener: (reason: GatewayError) => void): void {
    const at = this.cancelled ? -1 : this.#onCancel.indexOf(listener);
    if (at >= 0) this.#onCancel.splice(at, 1);
  }

  /** Calls `end` once `ms` have passed, or sooner with the reason for a cancellation, unless the result is closed first. */
  waitAtMost(ms: number, end: (cancelled?: GatewayError) => void): Closable {
    const close = (): void => {
      alarm.close();
      this.offCancel(stop);
    };
    const stop = (cancelled?: GatewayError): void => {
      close();
      end(cancelled);
    };
    const alarm = clock.after(ms, stop);
    this.onCancel(stop);
    return { close };
  }

  /** Puts off the observers' `ended` until the returned function is called, so that they see a late bill. */
  awaitBill(hurry: () => void): () => void {
    this.#hurry = hurry;
    return () => {
      this.#hurry = undefined;
      if (this.durationMs !== undefined) this.#report();
    };
  }

  cancel(reason: GatewayError): void {
    // A gateway that is shutting down cannot wait.
    if (reason.code === "server_is_overloaded") this.#hurry?.();
    if (this.cancelled || this.durationMs !== undefined) return;
    this.cancelled = reason;
    for (const listener of this.#onCancel) listener(reason);
  }

  /** Counts memory that the request causes against the gateway's limits, until its first output. Throws past them. */
  hold(bytes: number): void {
    for (const observer of this.observers) observer.holding?.(this, bytes);
  }

  /** For an exchange that lasts, and no longer keeps some of what it held. */
  release(bytes: number): void {
    this.hold(-Math.min(bytes, this.admission?.heldBytes ?? 0));
  }

  markCall(model: ModelIds, target: Target, call: CallTrace): void {
    this.model = model;
    this.target = target;
    this.calledAt = clock.elapsed();
    this.outputLimit = call.maxTokens;
    this.calls++;
    for (const observer of this.observers) observer.calling?.(this, call);
  }

  markFailure(failure: FailedTry): void {
    this.failures ??= [];
    if (this.failures.length < MAX_FAILURES_KEPT) this.failures.push(failure);
  }

  bill(usage: Usage): void {
    this.usage = this.usage ? addUsage(this.usage, usage) : usage;
  }

  /** Counts the time until `waiting` settles. Calls that wait at once count once. */
  async queued<Result>(waiting: Promise<Result>): Promise<Result> {
    if (this.#waits++ === 0) this.#waitingSince = clock.elapsed();
    try {
      return await waiting;
    } finally {
      if (--this.#waits === 0) this.queuedMs += clock.elapsed() - this.#waitingSince;
    }
  }

  markFirstOutput(): void {
    if (this.firstOutputMs !== undefined) return;
    this.firstOutputMs = clock.elapsed() - this.startedAt;
    for (const observer of this.observers) observer.firstOutput?.(this);
  }

  /** An error first cancels any call that is still open, so that its usage is counted. */
  end(error?: GatewayError): void {
    if (this.durationMs !== undefined) return;
    if (error) this.cancel(error);
    this.error = error ?? this.error;
    this.durationMs = clock.elapsed() - this.startedAt;
    if (!this.#hurry) this.#report();
  }

  #report(): void {
    for (const observer of this.observers) observer.ended(this);
  }
}
