import { legalMetadata } from "../conversation/policy/bedrock-options.ts";
import { GatewayError } from "../core/errors.ts";
import type { Caller, Estimate, Exchange, ModelIds } from "../core/exchange.ts";
import type { Usage } from "../core/usage.ts";
import { costOf, mostCostOf, type Price, priceOf, tierFactor } from "../models/prices.ts";
import { addBudgetHeaders } from "./budget-headers.ts";
import { claimedTags, claimedUser, remembered } from "./claims.ts";
import { type Grant, isLimited } from "./grant.ts";
import type { Attribution } from "./ledger-lines.ts";
import { LEAST_USD, NOTHING, Refusal } from "./limits/balance.ts";
import { CallClaim } from "./limits/call-claim.ts";
import type { CallSize, Forecast } from "./limits/forecast.ts";
import type { Claim, Meter } from "./limits/meter.ts";
import { type Claims, claimTogether } from "./limits/together.ts";

/** Stands in for the ceiling of a model that models.toml has none for. It leans high, since too low a guess breaks a budget. */
const UNKNOWN_MAX_TOKENS = 262_144;

const ONE_REQUEST = { ...NOTHING, requests: 1 };
/** Admission sets no money or tokens aside, so it does not wait for those that open calls hold. */
const FREE_CLAIM: Claim = { least: ONE_REQUEST, need: ONE_REQUEST, take: () => ONE_REQUEST };
const PAID_CLAIM: Claim = { ...FREE_CLAIM, least: { usd: LEAST_USD, requests: 1, tokens: 1 } };
const freeAdmission = (meter: Meter): Claim | undefined => (isLimited(meter) ? FREE_CLAIM : undefined);
const paidAdmission = (meter: Meter): Claim | undefined => (isLimited(meter) ? PAID_CLAIM : undefined);

const asMetadata = remembered(legalMetadata);
const hasBudget = ({ limits }: Meter): boolean => limits.budget_usd !== null;
const hasTpm = ({ limits }: Meter): boolean => limits.tpm !== null;

/** A request's latest reservation. */
interface Reservation {
  price: Price | undefined;
  factor: number;
  size: CallSize;
  forecast: Forecast;
  heldUsd: number;
  claims: Claims;
  earlier: Reservation | undefined;
}

/** The caller of one request, with what the request holds of its key's, its person's and its team's limits. */
export class Tab implements Caller, Attribution {
  readonly id: string;
  readonly name: Caller["name"];
  readonly teamTag: Caller["teamTag"];
  readonly shareId: Caller["shareId"];
  readonly priority: Caller["priority"];
  readonly geography: Caller["geography"];
  readonly maxConcurrent: Caller["maxConcurrent"];
  readonly maxOutputTokens: Caller["maxOutputTokens"];
  /** Unset for a caller without such limits, whose requests then skip the step. */
  readonly allows: Caller["allows"];
  readonly admit: Caller["admit"];
  readonly teamId: string | undefined;
  readonly user: string | undefined;
  metadata: Caller["metadata"];
  claimedUser: string | undefined;
  tags: string | undefined;
  #meters: readonly Meter[];
  #admission: Claims | undefined;
  #reservation: Reservation | undefined;
  /** For the request's earlier calls. */
  #chargedUsd = 0;
  #chargedTokens = 0;

  constructor(
    readonly grant: Grant,
    readonly refusal: GatewayError | undefined,
  ) {
    const { id, key, team, user } = grant.holder;
    this.id = id;
    this.name = grant.name;
    this.teamTag = grant.teamTag;
    this.shareId = grant.shareId;
    this.priority = grant.priority;
    this.geography = grant.geography;
    this.maxConcurrent = key?.max_concurrent ?? undefined;
    this.maxOutputTokens = key?.max_output_tokens ?? undefined;
    this.allows = grant.allows;
    this.admit = grant.isLimited ? this.#admit : undefined;
    this.teamId = team?.id;
    this.user = user;
    this.metadata = grant.metadata;
    this.#meters = grant.meters;
  }

  get tiers(): readonly string[] {
    return this.grant.tiers;
  }

  refusalNow(): GatewayError | undefined {
    return this.grant.parts.refusalOf(this.grant.holder);
  }

  /** A caller whose user is known cannot name another. */
  readClaims(headers: Headers, body: unknown): void {
    this.tags = claimedTags(headers, body);
    if (this.user !== undefined) return;
    this.claimedUser = claimedUser(headers, body);
    if (this.claimedUser) this.metadata = { ...this.metadata, gateway_claimed_user: asMetadata(this.claimedUser) };
  }

  addHeaders(exchange: Exchange, headers: Record<string, string>): void {
    if (this.#admission) addBudgetHeaders(this.#meters, exchange, headers);
  }

  reserve(exchange: Exchange, model: ModelIds, estimate: Estimate): void | Promise<void> {
    this.#checkTier(exchange.serviceTier);
    const meters = this.#meters;
    const isBudgeted = meters.some(hasBudget);
    const isRated = meters.some(hasTpm);
    if (!isBudgeted && !isRated) return;
    if (exchange.cancelled) throw exchange.cancelled;
    const { config } = this.grant.parts;
    const { usage } = exchange;
    const earlier = this.#reservation;
    if (earlier) this.#charge(exchange, (usage && earlier.price && costOf(earlier.price, usage, earlier.factor))?.usd);
    // A copy, since the caller's estimate may be a whole call, body and all.
    const { inputTokens, maxTokens } = estimate;
    const size = { inputTokens, maxTokens, cachedTokens: isRated ? (estimate.likelyCached?.() ?? 0) : 0 };
    const forecast = this.grant.forecasts.memo(model.matchId);
    const price = priceOf(config.files.prices, model);
    const factor = tierFactor(config, exchange);
    let heldUsd = 0;
    if (isBudgeted) {
      if (estimate.unbounded) throw unbounded(estimate.unbounded);
      const prompt = estimate.mostInputTokens ?? forecast.input(size);
      const most = { prompt, output: size.maxTokens ?? UNKNOWN_MAX_TOKENS, units: estimate.units };
      // A request is priced as a whole, by its last call. Bedrock may serve a cheap tier's call in the standard one.
      const mostUsd = price && mostCostOf(price, usage ? [usage, most] : [most], Math.max(1, factor));
      if (mostUsd === undefined) throw unpriced(model);
      heldUsd = Math.max(0, mostUsd - this.#chargedUsd);
    }
    const neededUsd = heldUsd * (1 - 1 / (estimate.calls || 1));
    const claims: (Claim | undefined)[] = [];
    for (const meter of meters)
      claims.push(
        hasBudget(meter) || hasTpm(meter) ? new CallClaim(meter.limits, heldUsd, size, forecast, neededUsd) : undefined,
      );
    this.#reservation = { price, factor, size, forecast, heldUsd, claims, earlier };
    return claimTogether(meters, claims, exchange);
  }

  settle(exchange: Exchange): void {
    // A batch job's lines are charged through its own funds, and use a quota of their own.
    if (exchange.line?.isAnswered) return;
    const { usage, cost, error } = exchange;
    const reservation = this.#reservation;
    // The sum of several calls says nothing of one.
    if (reservation && usage && this.#chargedTokens === 0) reservation.forecast.learn(reservation.size, usage);
    if (reservation || usage) this.#charge(exchange, cost?.usd);
    // One that was still waiting when it was replaced has been granted since.
    for (let old = reservation?.earlier; old; old = old.earlier)
      for (const [at, claim] of old.claims.entries()) if (claim?.held) this.#meters[at]?.withdraw(claim);
    // It was admitted and then refused its first call, so it counts only against the limits that refused it.
    if (!reservation || exchange.calls > 0 || !(error instanceof Refusal)) return;
    for (const [at, meter] of this.#meters.entries()) {
      const claim = this.#admission?.[at];
      if (claim && meter.limits.scope !== error.limits.scope) meter.withdraw(claim);
    }
  }

  /** Ends the reservation, and charges what has been billed since the last charge. `usd` is the cost of all of it. */
  #charge(exchange: Exchange, usd: number | undefined): void {
    const { usage } = exchange;
    const reservation = this.#reservation;
    const tokens = usage ? countedTokens(usage) : 0;
    // Usage whose price turns out to be unknown is not free, so it costs what was held for it.
    const unknownUsd = usage && reservation ? reservation.heldUsd : 0;
    const moreUsd = usd === undefined ? unknownUsd : Math.max(0, usd - this.#chargedUsd);
    for (let at = 0; at < this.#meters.length; at++)
      this.#meters[at]?.settle(reservation?.claims[at], moreUsd, tokens - this.#chargedTokens);
    if (reservation) reservation.heldUsd = 0;
    this.#chargedUsd += moreUsd;
    this.#chargedTokens = tokens;
  }

  #admit(exchange: Exchange, isFree: boolean): void | Promise<void> {
    const { holder, parts, limitsClaimedUsers } = this.grant;
    const { key, team } = holder;
    const claimed =
      limitsClaimedUsers && !isFree && this.claimedUser && key && team
        ? parts.meters.ofClaimed(key, team, this.claimedUser)
        : undefined;
    if (claimed instanceof Promise) return claimed.then((meter) => this.#enter(exchange, isFree, meter));
    return this.#enter(exchange, isFree, claimed);
  }

  #enter(exchange: Exchange, isFree: boolean, claimed: Meter | undefined): void | Promise<void> {
    if (claimed) this.#meters = this.grant.meters.toSpliced(1, 0, claimed);
    this.#admission = this.#meters.map(isFree ? freeAdmission : paidAdmission);
    return claimTogether(this.#meters, this.#admission, exchange);
  }

  /** What a request gets without asking is the operator's choice, and so is open to every key. */
  #checkTier(tier: string | undefined): void {
    if (!tier || tier === "auto" || tier === (this.grant.parts.config.settings.SERVICE_TIER ?? "default")) return;
    if (this.grant.tiers.includes(tier)) return;
    const message = `This key may not use the service tier "${tier}". The operator can add it to the key's service_tiers.`;
    throw new GatewayError("access_denied", message, { param: "service_tier" });
  }
}

/** What `tpm` counts. Cache reads use none of Bedrock's quota, so they use none of a key's. */
function countedTokens({ prompt, cacheRead, output }: Usage): number {
  return prompt - cacheRead + output;
}

function unbounded(why: string): GatewayError {
  return new GatewayError("access_denied", `This key has a budget, and the call's cost has no known bound: ${why}.`);
}

function unpriced({ callId }: ModelIds): GatewayError {
  const message = `This key has a budget, and the price of ${callId} is unknown. The operator can add it to prices.toml.`;
  return new GatewayError("model_not_allowed", message, { param: "model" });
}
