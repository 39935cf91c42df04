import type { Transport } from "../aws/transport.ts";
import type { Capacity } from "../capacity/capacity.ts";
import { explainOverload } from "../capacity/refusals.ts";
import type { Tries } from "../capacity/tries.ts";
import type { Config } from "../config/config.ts";
import { clock } from "../core/clock.ts";
import { asGatewayError, GatewayError } from "../core/errors.ts";
import type { Exchange } from "../core/exchange.ts";
import type { Call, CallBuilder } from "../lanes/call.ts";
import type { Fix, Lessons } from "../models/lessons.ts";
import type { Model } from "../models/model.ts";
import { withFacts } from "../models/model.ts";
import { Attempt } from "./attempt.ts";
import { Retries } from "./retries.ts";

const MAX_FIXES = 8;

export interface SendOptions {
  /** Another model is waiting, so this one gets fewer tries. */
  hasFallback: boolean;
  /** False to be refused at once where it would have to wait for quota. */
  waits: boolean;
  /** False if the caller has reserved for this call already. */
  reserves: boolean;
  tries: Tries;
}

/** Gets one model's reply out of Bedrock: fixes refusals, retries, and fails over to other targets. */
export class Sender {
  constructor(
    private readonly config: Config,
    private readonly transport: Transport,
    private readonly lessons: Lessons,
    private readonly capacity: Capacity,
  ) {}

  async send<Result>(
    exchange: Exchange,
    asked: Model,
    build: CallBuilder<Result>,
    { hasFallback, waits, reserves, tries }: SendOptions,
  ): Promise<Result> {
    const { caller } = exchange;
    const { settings } = this.config;
    const amended = new AmendedCall(asked, build, this.lessons);
    let booking = this.capacity.book(exchange, asked, amended.call, tries);
    let reserved: Call<Result> | undefined;
    let retries: Retries | undefined;
    let isRetry = false;
    let renewed = false;

    for (;;) {
      const { model, call } = amended;
      exchange.serviceTier = call.serviceTier;
      if (reserves && caller.reserve && reserved !== call) await caller.reserve(exchange, model, call);
      reserved = call;
      exchange.onReserved?.();
      const taking = booking.take(waits);
      const ticket = taking instanceof Promise ? await taking : taking;
      const { target } = ticket.quota;
      // The key may have ended during a wait or an earlier call. A cancelled attempt sends nothing, and frees its ticket.
      const refusal = (exchange.calls > 0 || taking instanceof Promise) && caller.refusalNow?.();
      if (refusal) exchange.cancel(refusal);
      else {
        if (isRetry) exchange.retries++;
        exchange.markCall(model, target, call);
      }
      const attempt = new Attempt(call, exchange, this.config, ticket, model.presets?.timeout_secs);
      try {
        const result = await attempt.run(call, this.transport, target);
        booking.served(ticket);
        amended.succeeded(caller.id);
        return result;
      } catch (thrown) {
        const error = asGatewayError(thrown);
        const { code, details } = error;
        const { upstream } = details;
        exchange.markFailure({ model: model.callId, ...target, code, upstream, aws_request_id: attempt.requestId });
        const isQueued = booking.failed(ticket, error);
        if (exchange.cancelled) throw exchange.cancelled;
        isRetry = details.retryable === true;
        if (isQueued) {
          if (settings.AWS_MAX_RETRY_ATTEMPTS <= 1) throw error;
        } else if (isRetry) {
          retries ??= new Retries(settings, tries, exchange);
          const mayFollow = await retries.mayFollow(error, booking.quotas.length, hasFallback);
          if (!mayFollow && !booking.waitsElsewhere(ticket)) throw exchange.cancelled ?? explainOverload(error);
        } else if (
          code === "upstream_credentials" &&
          !renewed &&
          this.transport.renewCredentials(target, caller.teamTag)
        ) {
          renewed = true;
        } else if (amended.fix(error)) {
          // A bare id that has gained a profile prefix can go only to that geography's regions.
          booking = this.capacity.book(exchange, amended.model, amended.call, tries);
        } else if (!(isUnavailable(error) || code === "upstream_credentials") || !booking.passOver(ticket, error))
          throw error;
      }
    }
  }

  /** It uses no quota, and its failure says nothing of the target. */
  async tryOnce<Result>(exchange: Exchange, model: Model, call: Call<Result>, deadlineMs: number): Promise<Result> {
    const { target } = this.capacity.book(exchange, model, call, this.capacity.newTries(exchange, model)).firstChoice();
    const attempt = new Attempt(call, exchange, this.config);
    const giveUp = (): void => attempt.interrupt(new GatewayError("upstream_timeout", "Bedrock did not answer."));
    const deadline = clock.after(deadlineMs, giveUp);
    exchange.markCall(model, target, call);
    return attempt.run(call, this.transport, target).finally(() => deadline.close());
  }
}

/** The model is retired or absent, a policy denies it, or the region is not enabled. Somewhere else it may serve. */
export function isUnavailable({ code, message, details }: GatewayError): boolean {
  return (
    code === "model_not_found" ||
    code === "access_denied" ||
    details.upstream === "UnrecognizedClientException" ||
    (details.upstream !== undefined && /model identifier is invalid|reached the end of its life/.test(message))
  );
}

/** The call to make to one model, amended as Bedrock refuses it. */
class AmendedCall<Result> {
  call: Call<Result>;
  readonly #applied: { fix: Fix; refusal: string; teaches: boolean }[] = [];

  constructor(
    public model: Model,
    private readonly build: CallBuilder<Result>,
    private readonly lessons: Lessons,
  ) {
    this.call = build(model);
  }

  /** Applies the first fix for a refusal that changes what is sent. Returns whether there was one. */
  fix({ message, details }: GatewayError): boolean {
    if (this.#applied.length >= MAX_FIXES || !details.upstream) return false;
    const previous = this.#applied.at(-1);
    if (previous?.refusal === message) previous.teaches = false;
    for (const fix of this.lessons.fixesFor(message)) {
      const model = withFacts(this.model, fix);
      const call = this.build(model);
      if (Bun.deepEquals(call.request, this.call.request)) continue;
      this.#applied.push({ fix, refusal: message, teaches: isAboutModel(fix, this.call) });
      this.model = model;
      this.call = call;
      return true;
    }
    return false;
  }

  /** Only fixes that worked are remembered. */
  succeeded(callerId: string): void {
    if (this.#applied.length === 0) return;
    const taught = this.#applied.filter(({ teaches }) => teaches).map(({ fix }) => fix);
    if (taught.length > 0) this.lessons.remember(this.model, taught, callerId);
  }
}

/** A refusal may quote the request, so words that the request holds are not Bedrock's own. */
function isAboutModel({ about, words }: Fix, refused: Call<unknown>): boolean {
  if (refused.hasClientFields || about === "request" || (about === "caching" && refused.hasClientMarkers)) return false;
  const sent = `${refused.request.body?.bytes()}`.toLowerCase();
  return !sent.includes(JSON.stringify(words).slice(1, -1).toLowerCase());
}
