import { clock, DAY_MS, MINUTE_MS } from "../../core/clock.ts";
import { type ErrorCode, GatewayError } from "../../core/errors.ts";
import { roundUsd } from "../../models/prices.ts";
import type { Amounts, Balance, KeyRecord } from "../../stores/team-store.ts";
import { addSpend, renewsAt, type Spending, turnPeriods } from "./periods.ts";

export interface Limits extends Pick<KeyRecord, "budget_usd" | "budget_period" | "rpm" | "tpm"> {
  scope: "key" | "user" | "team";
  /** Whose they are, as the start of a sentence. */
  holder: string;
}

type Rates = Pick<Limits, "rpm" | "tpm">;

/** A call starts while any of the budget is left. Less than this is rounding error. */
export const LEAST_USD = 1e-9;

/** A share outlives its hold, since its process may yet ask whether its last write arrived. */
const SHARE_MEMORY_MS = 10 * MINUTE_MS;
/** How long a process may be cut off from the store and still get back what it forfeited. */
const FORFEIT_MEMORY_MS = DAY_MS;
/** Replicas' clocks may differ by this much. A larger step that no time accounts for is a clock being set. */
const MAX_SKEW_MS = 5000;
/** How long one huge call, or a lowered `tpm`, can shut a key out. */
const MAX_DEBT_MINUTES = 5;

/** Opens the name of a batch job's share (job-funds.ts). Any other share is a process's. */
export const JOB_PREFIX = "job:";
export const isJob = (name: string): boolean => name.startsWith(JOB_PREFIX);

export const NOTHING: Readonly<Amounts> = { usd: 0, requests: 0, tokens: 0 };

export function combine(a: Amounts, b: Amounts, by: (a: number, b: number) => number): Amounts {
  return { usd: by(a.usd, b.usd), requests: by(a.requests, b.requests), tokens: by(a.tokens, b.tokens) };
}

export const plus = (a: Amounts, b: Amounts): Amounts => combine(a, b, (x, y) => x + y);
export const minus = (a: Amounts, b: Amounts): Amounts => combine(a, b, (x, y) => x - y);

/** A call that needs none of something goes ahead even when that is overdrawn. */
export function covers(room: Amounts, need: Amounts): boolean {
  return (
    (need.usd === 0 || need.usd <= room.usd) &&
    (need.requests === 0 || need.requests <= room.requests) &&
    (need.tokens === 0 || need.tokens <= room.tokens)
  );
}

/**
 * The balance at `now`. `sinceMs` is the time, by a clock that nobody sets, since the caller last wrote it: no more
 * than that can have passed, so a longer step is a jump of the time of day, as is a step back.
 */
export function advance(
  stored: (Balance & Spending) | undefined,
  limits: Rates,
  now: number,
  sinceMs = Infinity,
): Balance {
  if (!stored) return { at: now, spent: { day: 0, week: 0, month: 0, total: 0 }, requests: 0, tokens: 0, shares: {} };
  const step = now - stored.at;
  const hasJumped = step < -MAX_SKEW_MS || step > sinceMs + MAX_SKEW_MS;
  // If replicas that differ a little could turn the time back, the same seconds would refill a rate again and again.
  const at = hasJumped ? now : Math.max(stored.at, now);
  const minutes = (hasJumped ? Math.min(sinceMs, DAY_MS) : at - stored.at) / MINUTE_MS;
  const balance: Balance = {
    at,
    ...turnPeriods(stored, stored.at, at, hasJumped),
    requests: Math.max(0, stored.requests - (limits.rpm ?? 0) * minutes),
    tokens: Math.max(0, stored.tokens - (limits.tpm ?? 0) * minutes),
    shares: {},
    notices: stored.notices,
  };
  for (const [process, written] of Object.entries(stored.shares)) {
    // A jump makes no lease older or younger.
    const share = hasJumped ? { ...written, until: written.until + step } : written;
    // Nobody can tell what the calls of a silent process have cost, so the money that it held counts as spent.
    if (written.until > stored.at && share.until <= at && !isJob(process))
      addSpend(balance.spent, share.held.usd, share.until, at);
    if (at < share.until + (share.held.usd > 0 ? FORFEIT_MEMORY_MS : SHARE_MEMORY_MS)) balance.shares[process] = share;
  }
  return capped(balance, limits);
}

/**
 * Adds what a process has `used` in its life, less what its share has counted, and gives back what it forfeited beyond
 * that. If its share is forgotten, only what it knows to be `stored` is left out.
 */
export function report(balance: Balance, limits: Limits, process: string, used: Amounts, stored = NOTHING): Balance {
  const share = balance.shares[process];
  const { usd, requests, tokens } = minus(used, share?.counted ?? stored);
  const spent = { ...balance.spent };
  const owed = share && share.until <= balance.at ? usd - share.held.usd : usd;
  addSpend(spent, owed, share && owed < 0 ? share.until : balance.at, balance.at);
  return capped({ ...balance, spent, requests: balance.requests + requests, tokens: balance.tokens + tokens }, limits);
}

function capped(balance: Balance, { rpm, tpm }: Rates): Balance {
  return {
    ...balance,
    requests: Math.max(0, Math.min(balance.requests, rpm ?? 0)),
    tokens: Math.min(balance.tokens, (tpm ?? 0) * (1 + MAX_DEBT_MINUTES)),
  };
}

/** What is left, before any holds. */
export function unused(balance: Balance, limits: Limits): Amounts {
  return {
    usd: (limits.budget_usd ?? Infinity) - balance.spent[limits.budget_period],
    requests: (limits.rpm ?? Infinity) - balance.requests,
    tokens: (limits.tpm ?? Infinity) - balance.tokens,
  };
}

export function heldByOthers({ shares, at }: Balance, process: string): Amounts {
  return Object.entries(shares).reduce(
    (sum, [id, { held, until }]) => (id !== process && at < until ? plus(sum, held) : sum),
    NOTHING,
  );
}

export const PERIOD_ADJECTIVES = { day: "daily", week: "weekly", month: "monthly", total: undefined };

/** Such as "monthly budget of $200". */
export function budgetName({ budget_period, budget_usd }: Limits): string {
  return `${PERIOD_ADJECTIVES[budget_period] ?? ""} budget of $${budget_usd}`.trimStart();
}

/** A sentence with a space in front, or nothing for a budget that never renews. */
export function renewal({ budget_period }: Limits, now: number): string {
  const end = renewsAt(budget_period, now);
  return end ? ` It renews at ${end}.` : "";
}

/** Says which limits refused a call. */
export class Refusal extends GatewayError {
  constructor(
    readonly limits: Limits,
    code: ErrorCode,
    predicate: string,
    details?: GatewayError["details"],
  ) {
    super(code, `${limits.scope === "key" ? "This key" : limits.holder} ${predicate}`, details);
  }
}

/** Why a call cannot go ahead, however the calls under way turn out. */
export function refusal(balance: Balance, limits: Limits, need: Amounts): Refusal | undefined {
  const left = unused(balance, limits);
  if (covers(left, need)) return undefined;
  if (need.usd > 0 && need.usd > left.usd) {
    // The renewal is no Retry-After: some SDKs sleep for as long as that says, and show nothing meanwhile.
    const state = left.usd >= LEAST_USD ? "asks for more calls at once than fit into" : "has spent";
    const spent = `${state} its ${budgetName(limits)}.${renewal(limits, balance.at)}`;
    return new Refusal(limits, "insufficient_quota", spent, { isBudget: true });
  }
  const waitFor = (what: "requests" | "tokens", rate: number | null): number =>
    rate && need[what] > 0 ? ((need[what] - left[what]) / rate) * 60 : 0;
  const [forRequests, forTokens] = [waitFor("requests", limits.rpm), waitFor("tokens", limits.tpm)];
  const limit = forRequests > forTokens ? `${limits.rpm} requests` : `${limits.tpm} tokens`;
  return new Refusal(limits, "rate_limit_exceeded", `is limited to ${limit} a minute.`, {
    retryAfterSecs: Math.max(forRequests, forTokens),
  });
}

/** A batch job takes hours, so no call waits for the money that one holds. */
export function refusalForJobs(balance: Balance, limits: Limits, need: Amounts): Refusal | undefined {
  let left = unused(balance, limits).usd;
  for (const [name, { held, until }] of Object.entries(balance.shares))
    if (isJob(name) && balance.at < until) left -= held.usd;
  if (need.usd === 0 || need.usd <= left) return undefined;
  const reserved = `has what is left of its ${budgetName(limits)} reserved for a batch job.`;
  return new Refusal(limits, "rate_limit_exceeded", `${reserved} Retry when that ends, or cancel its batch.`);
}

export interface Spend {
  /** In the current budget period. */
  spent_usd: number;
  budget_resets_at: string | null;
}

export function spendOf(balance: Balance | undefined, limits: Rates & Pick<Limits, "budget_period">): Spend {
  const [now, period] = [clock.now(), limits.budget_period];
  return { spent_usd: roundUsd(advance(balance, limits, now).spent[period]), budget_resets_at: renewsAt(period, now) };
}
