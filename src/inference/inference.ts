import type { Transport } from "../bedrock/transport.ts";
import type { Config } from "../config/config.ts";
import { asGatewayError, GatewayError } from "../conversation/errors.ts";
import { type Reply, ReplyFolder } from "../conversation/reply.ts";
import type { Fix, Lessons } from "../models/lessons.ts";
import { type Model, withFacts } from "../models/model.ts";
import type { ModelResolver } from "../models/resolver.ts";
import type { Log } from "../telemetry/log.ts";
import { Attempt, type ReplyStream } from "./attempt.ts";
import type { Estimate, Exchange } from "./exchange.ts";
import type { Lane, UpstreamCall } from "./lane.ts";
import { Regions } from "./regions.ts";
import { Retries, RetryBudget } from "./retries.ts";

const MAX_FIXES = 8;

interface Plan {
  model: Model;
  call: UpstreamCall;
  fixCount: number;
  /** Remembered only once the call succeeds, so that an error message which quotes a client cannot plant one. */
  lessons: Fix[];
}

/** Gets a reply out of Bedrock: fixes refusals, retries, and fails over to other regions and models. */
export class Inference {
  readonly #budget = new RetryBudget();
  readonly #regions: Regions;

  constructor(
    private readonly config: Config,
    private readonly transport: Transport,
    private readonly resolver: ModelResolver,
    private readonly lessons: Lessons,
    private readonly log: Log,
  ) {
    this.#regions = new Regions(config);
  }

  /** The model behind a name, with what has been learned about it. Throws if the caller may not use it. */
  async model(exchange: Exchange, name: string): Promise<Model> {
    const model = this.lessons.apply(await this.resolver.resolve(name));
    if (exchange.caller.allows?.(model) !== false) return model;
    throw new GatewayError("model_not_allowed", `This key may not use ${model.callId}.`, { param: "model" });
  }

  /** Happens before the first call to a model. A request of many calls does it itself, with their sum. */
  admit(exchange: Exchange, model: Model, estimate: Estimate): void | Promise<void> {
    if (exchange.model?.matchId === model.matchId) return;
    exchange.model = model;
    return exchange.caller.admit?.(exchange, model, estimate);
  }

  /** Resolves at the reply's first output. */
  async open(exchange: Exchange, name: string, lane: Lane): Promise<ReplyStream> {
    const model = await this.model(exchange, name);
    try {
      return await this.#call(exchange, model, lane, model.fallbacks.length > 0);
    } catch (thrown) {
      if (!asGatewayError(thrown).details.retryable) throw thrown;
      for (const [at, fallback] of model.fallbacks.entries()) {
        try {
          return await this.#call(
            exchange,
            await this.model(exchange, fallback),
            lane,
            at < model.fallbacks.length - 1,
          );
        } catch {
          // The client is told about the model that it asked for.
          if (exchange.cancelled) break;
        }
      }
      throw exchange.cancelled ?? thrown;
    }
  }

  /** The whole reply, folded. */
  async complete(exchange: Exchange, name: string, lane: Lane): Promise<Reply> {
    const stream = await this.open(exchange, name, lane);
    const folder = new ReplyFolder();
    for (;;) {
      for (const event of await stream.read()) {
        const reply = folder.add(event);
        if (reply) return reply;
      }
    }
  }

  async #call(exchange: Exchange, model: Model, lane: Lane, hasFallback: boolean): Promise<ReplyStream> {
    let plan: Plan = { model, call: lane(model), fixCount: 0, lessons: [] };
    let order = this.#regions.order(model, plan.call);
    await this.admit(exchange, model, plan.call);
    this.#budget.earn();
    let retries: Retries | undefined;
    let renewed = false;
    for (let attempts = 1, failures = 0; ; attempts++) {
      const region = order.regions[failures % order.regions.length] as string;
      const attempt = new Attempt(exchange, this.config);
      exchange.model = plan.model;
      exchange.region = region;
      if (this.log.shows("debug")) this.#logCall(exchange, plan, attempts);
      try {
        await attempt.open(plan.call, this.transport, region);
        this.#regions.served(region, model, order);
        if (plan.lessons.length > 0) this.lessons.remember(model, plan.lessons);
        return attempt;
      } catch (thrown) {
        const error = exchange.cancelled ?? asGatewayError(thrown);
        if (exchange.cancelled) throw error;
        if (error.details.retryable) {
          this.#regions.failed(region, model);
          retries ??= new Retries(this.config.settings, this.#budget, order.regions.length, hasFallback);
          const delay = retries.delayAfter(error);
          if (delay === undefined) throw error;
          failures++;
          exchange.retries++;
          await pause(delay, exchange);
        } else if (error.code === "upstream_credentials" && !renewed && this.transport.renewCredentials())
          renewed = true;
        else {
          const fixed = this.#fixed(plan, lane, error);
          if (fixed?.model.callId !== plan.model.callId && fixed) order = this.#regions.order(fixed.model, fixed.call);
          if (fixed) plan = fixed;
          // Not every region has every model.
          else if (isAbsence(error) && failures + 1 < order.regions.length) failures++;
          else throw error;
        }
      }
    }
  }

  /** The plan after the first fix for the refusal that changes what is sent. */
  #fixed({ model, call, fixCount, lessons }: Plan, lane: Lane, refusal: GatewayError): Plan | undefined {
    if (fixCount >= MAX_FIXES || !refusal.details.upstream) return undefined;
    for (const fix of this.lessons.fixesFor(refusal.message)) {
      const fixedModel = withFacts(model, fix);
      const fixedCall = lane(fixedModel);
      if (Bun.deepEquals(fixedCall.request, call.request)) continue;
      const taught = teaches(fix, call) ? [...lessons, fix] : lessons;
      return { model: fixedModel, call: fixedCall, fixCount: fixCount + 1, lessons: taught };
    }
    return undefined;
  }

  #logCall(exchange: Exchange, { model, call: { trace } }: Plan, attempt: number): void {
    this.log.debug("bedrock call", {
      request_id: exchange.id,
      call_id: model.callId,
      match_id: model.matchId,
      region: exchange.region,
      attempt,
      cache_points: trace?.cachePoints,
      repairs: [...(trace?.repairs ?? [])],
    });
  }
}

/** Whether the refusal of this call says something about the model, rather than about one client's request. */
function teaches({ about }: Fix, refused: UpstreamCall): boolean {
  return !refused.hasClientFields && (about === "model" || (about === "caching" && !refused.hasClientMarkers));
}

function isAbsence({ code, message }: GatewayError): boolean {
  return code === "model_not_found" || message.includes("model identifier is invalid");
}

function pause(milliseconds: number, exchange: Exchange): Promise<unknown> {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    exchange.onCancel(resolve);
  });
}
