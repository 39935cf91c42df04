import type { Conversation } from "../../conversation/conversation.ts";
import type { BatchSink, Failure, Finish, ReplyEvent, ReplyStream } from "../../conversation/events.ts";
import { endingOf } from "../../conversation/events.ts";
import type { SearchOffer, SearchOutcome } from "../../conversation/web.ts";
import { asGatewayError } from "../../core/errors.ts";
import { addUsage, type Usage } from "../../core/usage.ts";
import { lowerCap, type Model } from "../../models/model.ts";
import type { Admitted, PipelineParts } from "../pipeline.ts";
import type { Sources } from "./citations.ts";
import { holdResults, keep } from "./kept.ts";
import type { SearchOptions } from "./options.ts";
import { askingForQuery, continued, limitedTo, unforced, withoutTool } from "./prompts.ts";
import { Round } from "./round.ts";
import { shownAgain } from "./said.ts";
import { type Search, Searcher, searchUsage } from "./searcher.ts";
import { idWithTrail, isSigned, type Trail } from "./trail.ts";
import { asItems, asTurns, type Told, tell } from "./transcript.ts";

/** So many rounds may be told that no searches are left. Then the tool is taken away, which costs the cache. */
const REFUSED_ROUNDS = 2;

/** What a request's searches need, once its history has been read. */
export interface Setup {
  admitted: Admitted;
  parts: PipelineParts;
  offer: SearchOffer;
  options: SearchOptions;
  toolName: string;
  sources: Sources;
  /** False for a model that takes no tools. It is asked for a query, and then for its answer. */
  hasTool: boolean;
}

/** One reply that is made of several calls of the model, with the searches that it asks for between them. */
export class SearchLoop implements ReplyStream {
  inputTokens = 0;
  serviceTier: string | undefined;
  /** What the next round sends, but for its output limit. */
  #prompt: Conversation;
  #first: ReplyStream | undefined;
  #searcher: Searcher | undefined;
  #rounds = 0;
  #refusedRounds = 0;
  #maySearch = true;
  #hasRetried = false;
  #usage: Usage | undefined;
  #heldBytes = 0;
  readonly #trail: Trail = [];
  /** Results are stored during the next round, and before the reply ends. */
  readonly #keeping: Promise<void>[] = [];
  /** The signed reasoning blocks and the characters of text of the rounds so far. */
  #said: [number, number] = [0, 0];

  constructor(
    private readonly setup: Setup,
    conversation: Conversation,
  ) {
    this.#prompt = conversation;
  }

  /** Resolves at the first round's first output, so that a refusal keeps its HTTP status. */
  async open(): Promise<this> {
    this.#first = await this.#call();
    const { presets } = this.setup.admitted.exchange.model as Model;
    this.#prompt = { ...this.#prompt, maxTokens: this.#prompt.maxTokens ?? presets?.default_max_tokens };
    this.inputTokens = this.#first.inputTokens;
    this.serviceTier = this.#first.serviceTier;
    this.#heldBytes = this.setup.admitted.exchange.admission?.heldBytes ?? 0;
    return this;
  }

  async pipe(sink: BatchSink): Promise<void> {
    const { exchange } = this.setup.admitted;
    // What the sink throws is the only thing that may make a reply reject.
    let isSinkAtFault = false;
    const send = (batch: ReplyEvent[]): ReturnType<BatchSink> => {
      isSinkAtFault = true;
      const behind = sink(batch);
      isSinkAtFault = behind !== undefined;
      return behind?.then(() => {
        isSinkAtFault = false;
      });
    };
    let last: Finish | Failure | undefined;
    try {
      // Any other request is let go at its first output. This one may be sent again, so it still counts.
      if (exchange.firstOutputMs !== undefined) exchange.hold(this.#heldBytes);
      for (let reply = this.#first as ReplyStream; !last; ) {
        last = await this.#play(reply, send);
        if (!last) reply = await this.#call();
      }
    } catch (thrown) {
      if (isSinkAtFault) throw thrown;
      last = { type: "failure", error: exchange.cancelled ?? asGatewayError(thrown) };
    }
    const usage =
      this.#searcher && this.#usage ? addUsage(this.#usage, searchUsage(this.#searcher.billed)) : this.#usage;
    await Promise.all(this.#keeping);
    if (last.type === "finish") exchange.stopReason = last.reason;
    await sink([{ ...last, usage: usage as Usage }]);
  }

  get #writesQuery(): boolean {
    return !this.setup.hasTool && this.#rounds === 0;
  }

  /** What is left of the reply's output limit. Undefined if it has none. */
  get #tokensLeft(): number | undefined {
    const limit = lowerCap(this.#prompt.maxTokens, this.setup.admitted.exchange.outputCap);
    return limit && limit - (this.#usage?.output ?? 0);
  }

  #call(): Promise<ReplyStream> {
    const { admitted } = this.setup;
    if (admitted.exchange.cancelled) throw admitted.exchange.cancelled;
    const left = this.#usage && this.#tokensLeft;
    const prompt = left ? limitedTo(this.#prompt, left, admitted.exchange.model as Model) : this.#prompt;
    return admitted.stream(this.#writesQuery ? askingForQuery(prompt) : prompt);
  }

  /** Plays one round to the client. Returns the reply's end, or nothing if another round is due. */
  async #play(reply: ReplyStream, send: BatchSink): Promise<Finish | Failure | undefined> {
    const { jsonOutput, stream } = this.#prompt;
    const round = this.#newRound();
    // An unstreamed round is passed on whole, so one whose JSON is wrong can be made again.
    const unsent: ReplyEvent[][] = [];
    await reply.pipe((batch) => (stream ? send(round.take(batch)) : void unsent.push(round.take(batch))));
    const last = round.last as Finish | Failure;
    if (last.usage) this.#usage = this.#usage ? addUsage(this.#usage, last.usage) : last.usage;
    const hasRoom = (this.#tokensLeft ?? 1) > 0;
    if (last.type === "failure") return hasRoom && this.#retries(last) ? undefined : last;

    // The queries of a round that was cut off or blocked are not sent anywhere.
    const queries = this.#maySearch && endingOf(last.reason, false) === "complete" ? round.queries() : [];
    if (jsonOutput && queries.length > 0) round.dropText();
    const isStarved = queries.length > 0 && !hasRoom && !round.callsClient;
    const searches = queries.length > 0 && !isStarved ? await this.#start(queries) : [];
    const call = round.held.find((event) => event.type === "start" && event.kind === "tool");
    if (call && this.setup.offer.echo === "nothing") call.id = idWithTrail(call.id, this.#trail);
    await send([...unsent.flat(), ...round.held]);
    if (searches.length === 0) return isStarved ? { ...last, reason: "max_tokens" } : last;

    const told = await this.#report(searches, send);
    if (round.callsClient) return last;
    this.#advance(round, told);
    return undefined;
  }

  #newRound(): Round {
    const { toolName, sources, offer } = this.setup;
    const isHidden = offer.echo === "nothing";
    return new Round({
      toolName,
      sources,
      isLater: this.#rounds > 0,
      needsBreak: isHidden && this.#said[1] > 0,
      holds: { text: this.#prompt.jsonOutput !== undefined, tool: isHidden },
      writesQuery: this.#writesQuery,
    });
  }

  #retries({ error }: Failure): boolean {
    const { jsonOutput, stream } = this.#prompt;
    if (stream || !jsonOutput || error.code !== "invalid_model_output" || this.#hasRetried) return false;
    this.#hasRetried = true;
    this.setup.admitted.exchange.retries++;
    return true;
  }

  async #start(queries: unknown[]): Promise<Search[]> {
    const { admitted, parts, options } = this.setup;
    const refusal = admitted.exchange.caller.refusalNow?.();
    if (refusal) throw refusal;
    this.#searcher ??= new Searcher(admitted, parts, options, this.#prompt);
    const searches = await this.#searcher.start(queries, this.#rounds);
    this.#trail.push({ searches: searches.map(({ id, query }) => [id, query]) });
    return searches;
  }

  /** Shows the client each search as it ends, and returns them as the model is to see them. */
  async #report(searches: Search[], send: BatchSink): Promise<Told[]> {
    const { offer, parts, admitted, toolName, sources } = this.setup;
    const told: Told[] = [];
    const outcomes = new Map<string, SearchOutcome>();
    for (const { id, query, outcome: coming } of searches) {
      await send([{ type: "start", kind: "search", id, query, showsText: offer.showsText }]);
      const outcome = await coming;
      await send([{ type: "end", outcome }]);
      holdResults(admitted.exchange, outcome);
      sources.add(outcome.results);
      told.push(tell(toolName, id, query, outcome));
      outcomes.set(id, outcome);
    }
    // Only for a client that may come back without the results. A Chat client does so only to answer a call.
    const hasClientTools = this.#prompt.tools.some(({ toolSpec }) => toolSpec && toolSpec.name !== toolName);
    if (offer.echo === "calls" || (offer.echo === "nothing" && hasClientTools))
      this.#keeping.push(keep(parts, admitted.exchange, outcomes));
    return told;
  }

  #advance(round: Round, told: Told[]): void {
    const { offer, options, toolName, hasTool } = this.setup;
    const again = round.said.map(shownAgain);
    const content = again.flatMap(({ blocks }) => blocks);
    const items = again.flatMap(({ item, blocks }) => (item ? { item, blocks } : []));
    const [thoughts, chars] = this.#said;
    const written = content.reduce((sum, { text = "" }) => sum + text.length, 0);
    this.#said = [thoughts + content.filter(isSigned).length, chars + written];
    (this.#trail.at(-1) as Trail[number]).after = this.#said;
    this.#rounds++;
    let prompt = continued(
      this.#prompt,
      [{ role: "assistant", content }, ...asTurns(told)],
      [...items, ...asItems(told)],
    );
    // A client that sees no searches still awaits the call that it demanded.
    if (offer.echo !== "nothing" || offer.isChosen || prompt.tools.length === 1) prompt = unforced(prompt);
    if ((this.#searcher as Searcher).asked > options.maxUses) this.#refusedRounds++;
    this.#maySearch = hasTool && this.#refusedRounds < REFUSED_ROUNDS;
    this.#prompt = this.#maySearch ? prompt : withoutTool(prompt, toolName);
  }
}
