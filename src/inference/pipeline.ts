import type { Transport } from "../aws/transport.ts";
import type { Capacity } from "../capacity/capacity.ts";
import type { Config } from "../config/config.ts";
import type { Conversation } from "../conversation/conversation.ts";
import type { Reply, ReplyStream } from "../conversation/events.ts";
import { fold } from "../conversation/events.ts";
import type { Downloads } from "../conversation/media/downloads.ts";
import type { KeyFiles } from "../conversation/media/key-files.ts";
import { guardrailOf } from "../conversation/policy/bedrock-options.ts";
import type { PlanInput } from "../conversation/policy/plan.ts";
import { withoutOldestTurns } from "../conversation/truncation.ts";
import { declineSearch } from "../conversation/web.ts";
import { asGatewayError, type GatewayError } from "../core/errors.ts";
import type { Estimate, Exchange } from "../core/exchange.ts";
import type { Log } from "../core/log.ts";
import type { Usage } from "../core/usage.ts";
import type { Call, CallBuilder } from "../lanes/call.ts";
import { conversationCall, openingHash } from "../lanes/choose.ts";
import type { Lessons } from "../models/lessons.ts";
import { type Model, ModelRefused, withCap } from "../models/model.ts";
import type { ModelResolver, Models } from "../models/resolver.ts";
import { warnOfRetirement } from "../models/retirement.ts";
import type { ResponseStore } from "../stores/response-store.ts";
import { type Diversion, withSpareTier } from "./batch-lines.ts";
import { commonArea, withFallbacks } from "./fallbacks.ts";
import { withPresets } from "./presets.ts";
import type { Sender, SendOptions } from "./sender.ts";
import { byShare, randomSeed } from "./shares.ts";

/** The tries at JSON output that an unstreamed request gets. A stream's text has left by the time it is checked. */
const JSON_TRIES = 2;

export interface PipelineParts {
  config: Config;
  resolver: ModelResolver;
  lessons: Lessons;
  downloads: Downloads;
  files: KeyFiles;
  sender: Sender;
  capacity: Capacity;
  log: Log;
  transport: Transport;
  responseStore: ResponseStore;
}

/**
 * The way of every request that uses a model: resolve, admit, load, choose a lane, call, apply the reply's rules.
 * All that follows admission hangs on the Admitted that it returns, so nothing can be fetched or called before it.
 */
export class Pipeline {
  constructor(private readonly parts: PipelineParts) {}

  /** The model behind a name, with what has been learned about it. Throws if the caller may not use it. */
  async resolve(exchange: Exchange, name: string): Promise<Model> {
    exchange.askedModel = name;
    return this.#usable(await this.parts.resolver.resolveAll(name, undefined, exchange.caller), exchange)[0];
  }

  /** A fallback's models. They keep the cap and the guardrail of what was asked for, and a key's right to its alias. */
  async resolveFallback(exchange: Exchange, asked: Models, name: string, within?: string): Promise<Models> {
    const { resolver } = this.parts;
    const own = await resolver.resolveAll(resolver.localise(name, exchange.caller), within, exchange.caller);
    const guardrail = asked.find(({ presets }) => presets?.guardrail)?.presets?.guardrail;
    // An alias that only some of the targets came through has no say over the others' fallbacks.
    const aliases = asked[0].aliases.filter((alias) => asked.every((one) => one.aliases.includes(alias)));
    const standIns = own.map((model) => ({
      ...withCap(model, exchange.outputCap),
      aliases: [...aliases, ...model.aliases],
      presets: guardrail ? { ...model.presets, guardrail } : model.presets,
    }));
    return this.#usable(standIns as Models, exchange);
  }

  async admit(exchange: Exchange, name: string, isFree = false): Promise<Admitted> {
    exchange.askedModel = name;
    const models = this.#usable(await this.parts.resolver.resolveAll(name, undefined, exchange.caller), exchange);
    const admitted = new Admitted(models, exchange, this, this.parts);
    exchange.model = admitted.model;
    exchange.outputCap = admitted.model.outputCap;
    if (exchange.caller.admit) await exchange.caller.admit(exchange, isFree);
    return admitted;
  }

  #usable(models: Models, { caller }: Exchange): Models {
    const usable: Model[] = [];
    let refused = "";
    for (const listed of models) {
      const model = this.parts.lessons.apply(listed, caller.id);
      if (caller.allows?.(model) !== false) usable.push(withCap(model, caller.maxOutputTokens));
      else refused ||= model.callId;
    }
    if (usable.length === 0) throw new ModelRefused(refused, `This key may not use ${refused}.`);
    return usable as Models;
  }
}

/** A request that its caller may make. */
export class Admitted {
  /** Of an alias's several models, one drawn by their weights. A conversation makes a draw of its own. */
  readonly model: Model;
  /** Opens the reply of a conversation that may search the web. */
  #searching: (() => Promise<ReplyStream>) | undefined;

  constructor(
    readonly models: Models,
    readonly exchange: Exchange,
    private readonly pipeline: Pipeline,
    private readonly parts: PipelineParts,
  ) {
    this.model = models.length === 1 ? models[0] : byShare(models, randomSeed())[0];
  }

  /** The same request, for calls to another model. */
  with(model: Model): Admitted {
    return new Admitted([model], this.exchange, this.pipeline, this.parts);
  }

  /** For work that the model cannot do. The one that does it is bound as a fallback is. */
  async standIn(name: string): Promise<Admitted> {
    const area = commonArea([this.model], this.parts.config);
    return this.with((await this.pipeline.resolveFallback(this.exchange, [this.model], name, area))[0]);
  }

  /** Fetches linked files, fits images and reads earlier searches. Returns no promise if there is nothing to do. */
  loadMedia(conversation: Conversation): Promise<void> | undefined {
    if (conversation.web && this.parts.config.settings.ENABLE_WEB_SEARCH) return this.#loadWithSearch(conversation);
    if (conversation.web) declineSearch(conversation);
    return this.#fill(conversation);
  }

  #fill(conversation: Conversation): Promise<void> | undefined {
    const { downloads, files } = this.parts;
    return downloads.fill(conversation, this.exchange, files, () => this.#mayBeGuarded(conversation));
  }

  /** Images are fitted once, before it is known which model serves, so a fallback's guardrail counts too. */
  async #mayBeGuarded({ options }: Conversation): Promise<boolean> {
    const { models, exchange } = this;
    const { config } = this.parts;
    const area = commonArea(models, config);
    const names = new Set(models.flatMap(({ fallbacks, overflowFallbacks }) => [...fallbacks, ...overflowFallbacks]));
    const standIns = await Promise.all(
      [...names].map((name) => this.pipeline.resolveFallback(exchange, models, name, area).catch((): Model[] => [])),
    );
    return [models, ...standIns].flat().some((model) => guardrailOf(model, options?.guardrailConfig, config.settings));
  }

  async #loadWithSearch(conversation: Conversation): Promise<void> {
    await this.#fill(conversation);
    const { prepareSearch } = await import("./search/prepare.ts");
    this.#searching = await prepareSearch(this, this.parts, conversation);
  }

  builderOf(conversation: Conversation): CallBuilder<ReplyStream> {
    return this.#builder(conversation, conversationCall);
  }

  /** Like `call`, for a conversation that `write` puts into a format of its own. */
  callFor<Result>(conversation: Conversation, write: (input: PlanInput) => Call<Result>): Promise<Result> {
    return this.#send(this.#builder(conversation, write), false, conversation.messages[0] && conversation);
  }

  #builder<Result>(conversation: Conversation, write: (input: PlanInput) => Call<Result>): CallBuilder<Result> {
    const { config, capacity } = this.parts;
    const { id, metadata } = this.exchange.caller;
    const memory = capacity.memory.of(id);
    const { line } = this.exchange;
    return (model) => {
      const input = withPresets({ conversation, model, config, metadata, memory });
      return write(line ? withSpareTier(input, this.exchange) : input);
    };
  }

  /** Resolves at the reply's first output. */
  stream(conversation: Conversation): Promise<ReplyStream> {
    if (conversation.web && this.#searching) return this.#searching();
    const opening = this.#send(this.builderOf(conversation), false, conversation);
    if (!conversation.truncates) return opening;
    return opening.catch((error: GatewayError) => {
      const shorter = error.code === "context_length_exceeded" && withoutOldestTurns(conversation);
      if (!shorter) throw error;
      return this.stream(shorter);
    });
  }

  /** The whole reply. Its usage is that of all its tries. */
  async complete(conversation: Conversation): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      try {
        const reply = await fold(await this.stream(conversation));
        // The upstream's own ending counts only the last try.
        if (tries > 1) reply.finish = { ...reply.finish, usage: this.exchange.usage as Usage, original: undefined };
        return reply;
      } catch (thrown) {
        const isBadJson = conversation.jsonOutput && asGatewayError(thrown).code === "invalid_model_output";
        // A reply that searches repeats only its last round.
        if (!isBadJson || tries === JSON_TRIES || this.#searching) throw thrown;
        this.exchange.retries++;
      }
    }
  }

  /** Calls the model, or else its fallbacks. */
  call<Result>(build: CallBuilder<Result>): Promise<Result> {
    return this.#send(build, false);
  }

  /** For a request of many calls to its one model, which reserves for all of them at once. */
  reserve(estimate: Estimate): void | Promise<void> {
    return this.exchange.caller.reserve?.(this.exchange, this.model, estimate);
  }

  /** One of those calls. */
  callPart<Result>(build: CallBuilder<Result>): Promise<Result> {
    return this.#send(build, true);
  }

  /** One try at a call that is free, and whose failure is no fault of the request. */
  tryOnce<Result>(call: Call<Result>, deadlineMs: number): Promise<Result> {
    return this.parts.sender.tryOnce(this.exchange, this.model, call, deadlineMs);
  }

  async #send<Result>(build: CallBuilder<Result>, isPart: boolean, conversation?: Conversation): Promise<Result> {
    const { exchange, models, parts } = this;
    if (exchange.line?.divert) return (exchange.line.divert as Diversion)(build, this.model, exchange);
    const seed = (): number =>
      conversation ? openingHash(conversation, Bun.hash.xxHash32(exchange.caller.id)) : randomSeed();
    const asked: Models = isPart || models.length === 1 ? [this.model] : byShare(models, seed());
    const [model] = asked;
    const tries = parts.capacity.newTries(exchange, model);
    const send = (one: Model, options: SendOptions): Promise<Result> => {
      if (one.retirement) warnOfRetirement(parts.log, one.retirement);
      return parts.sender.send(exchange, one, build, options);
    };
    const resolve = async (name: string, within?: string): Promise<Models> =>
      byShare(await this.pipeline.resolveFallback(exchange, asked, name, within), seed());
    const isAlone = isPart || asked.length + model.fallbacks.length + model.overflowFallbacks.length === 1;
    let isAnswered = false;
    try {
      const result = await (isAlone
        ? send(model, { hasFallback: false, waits: true, reserves: !isPart, tries })
        : withFallbacks({ asked, exchange, tries, send, resolve }, parts));
      isAnswered = true;
      return result;
    } catch (thrown) {
      throw parts.resolver.explain(model, thrown, exchange.caller);
    } finally {
      tries.end(isAnswered);
    }
  }
}
