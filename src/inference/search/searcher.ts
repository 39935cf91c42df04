import type { Conversation } from "../../conversation/conversation.ts";
import { SEARCH_UNIT, type SearchError, type SearchOutcome } from "../../conversation/web.ts";
import { asGatewayError, GatewayError } from "../../core/errors.ts";
import type { Exchange, Target } from "../../core/exchange.ts";
import { normaliseUsage, type Usage } from "../../core/usage.ts";
import { guardrailCall, guardrailFor, guardrailRegion } from "../../lanes/tasks/guardrail.ts";
import type { Model } from "../../models/model.ts";
import type { Admitted, PipelineParts } from "../pipeline.ts";
import { clipped, searchWeb } from "./agentcore.ts";
import { MAX_QUERY_CHARS, type SearchOptions } from "./options.ts";
import { searchRegions } from "./region.ts";
import { type Route, sideCall } from "./side-call.ts";

/** A query that is too long is still shown, up to here. */
const MAX_SHOWN_CHARS = 2 * MAX_QUERY_CHARS;

export interface Search {
  id: string;
  query: string;
  /** Never rejects. */
  outcome: Promise<SearchOutcome>;
}

/** A query, and why it is not to be sent. */
type Vetted = { query: string; error?: SearchError };

export function searchUsage(searches: number): Usage {
  return { ...normaliseUsage({}), raw: undefined, units: { [SEARCH_UNIT]: searches } };
}

/** Makes the searches of one request: within its limits, its geography, its guardrail and its budget. */
export class Searcher {
  /** The searches that the model has asked for, and those of them that AWS bills. */
  asked = 0;
  billed = 0;
  #open = 0;
  readonly #exchange: Exchange;
  readonly #route: Route;

  constructor(
    private readonly admitted: Admitted,
    private readonly parts: PipelineParts,
    private readonly options: SearchOptions,
    private readonly conversation: Conversation,
  ) {
    const { exchange } = admitted;
    const { transport, config } = parts;
    const abort = new AbortController();
    this.#exchange = exchange;
    this.#route = { transport, settings: config.settings, signal: abort.signal, team: exchange.caller.teamTag };
    exchange.onCancel(() => {
      // AWS bills a search that the gateway cuts off.
      if (this.#open > 0) exchange.bill(searchUsage(this.#open));
      abort.abort();
    });
  }

  /** Starts a round's searches, all at once. Throws only if the request must end, as when its budget is spent. */
  async start(queries: unknown[], round: number): Promise<Search[]> {
    const exchange = this.#exchange;
    const vetted = await Promise.all(queries.map((query) => this.#vet(query, ++this.asked)));
    const due = vetted.filter(({ error }) => !error).length;
    const estimate = { inputTokens: 0, mostInputTokens: 0, maxTokens: 0, units: { [SEARCH_UNIT]: due } };
    if (due > 0) await exchange.caller.reserve?.(exchange, exchange.model as Model, estimate);
    if (exchange.cancelled) throw exchange.cancelled;
    return vetted.map(({ query, error }) => ({
      id: `${crypto.randomUUID().replaceAll("-", "")}r${round}`,
      query,
      outcome: error ? Promise.resolve({ results: [], error }) : this.#search(query).catch(this.#failed),
    }));
  }

  async #vet(given: unknown, ordinal: number): Promise<Vetted> {
    const query = clipped(given, MAX_SHOWN_CHARS).trim();
    try {
      if (!query || !(await this.#passes(query, "OUTPUT"))) return { query: "", error: "invalid_tool_input" };
    } catch (thrown) {
      return { query: "", error: this.#failed(thrown).error };
    }
    if (ordinal > this.options.maxUses) return { query, error: "max_uses_exceeded" };
    return [...query].length > MAX_QUERY_CHARS ? { query, error: "query_too_long" } : { query };
  }

  async #search(query: string): Promise<SearchOutcome> {
    const exchange = this.#exchange;
    const targets = this.#targets();
    this.#open++;
    const found = await searchWeb(this.#route, targets, query, this.options).finally(() => this.#open--);
    if (exchange.cancelled) throw exchange.cancelled;
    this.billed++;
    exchange.bill(searchUsage(1));
    const verdicts = await Promise.all(
      found.map(({ title, url, text }) => this.#passes(`${title}\n${url}\n${text}`, "INPUT")),
    );
    return { results: found.filter((_, at) => verdicts[at]) };
  }

  /** The account that served the model, so that both are on one bill. */
  #targets(): Target[] {
    const { model, fallback, target, caller } = this.#exchange;
    const { account, region: servedIn } = target as Target;
    const models = fallback ? [this.admitted.model, model as Model] : [model as Model];
    const regions = searchRegions({ models, servedIn, callerGeography: caller.geography }, this.parts.config);
    if (regions.length > 0) return regions.map((region) => ({ account, region }));
    throw new GatewayError("unsupported", "No region may search.", { upstream: "NoSearchRegionInGeography" });
  }

  /** In a model's call, a guardrail judges neither a tool's input nor its result, so each is put to it here. */
  async #passes(text: string, source: "INPUT" | "OUTPUT"): Promise<boolean> {
    const model = this.#exchange.model as Model;
    const guardrail = guardrailFor(model, this.conversation.options?.guardrailConfig, this.parts.config);
    if (!guardrail) return true;
    const { request } = guardrailCall(guardrail, { source, texts: [text] });
    // The model's call has just used the guardrail, so one that is named by its id exists there.
    const served = this.#exchange.target as Target;
    const region = guardrailRegion(model, this.parts.config, served) ?? served.region;
    const { action } = await sideCall(this.#route, request, [{ account: served.account, region }]);
    return action === "NONE";
  }

  readonly #failed = (thrown: unknown): SearchOutcome => {
    const { code, details } = asGatewayError(thrown);
    const { id, cancelled } = this.#exchange;
    if (!cancelled) this.parts.log.warn("web search failed", { request_id: id, code, upstream: details.upstream });
    return { results: [], error: code === "rate_limit_exceeded" ? "too_many_requests" : "unavailable" };
  };
}
