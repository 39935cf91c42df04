/*
 * The invariant: a call starts only while the stored spend, plus all that every process holds, is below the
 * budget, or else wholly within what its own process already holds. A process holds, in the store, at least what it has
 * spent and not yet reported plus the most that its open calls can cost. So all calls but one fit into the budget, and
 * it is passed by at most that one's cost.
 *
 * A hold ends in one of two ways. Its process replaces it with the real spend, in one atomic write. Or its lease runs
 * out, and it counts as spent until the process comes back to say otherwise (balance.ts).
 *
 * Rates go through the same steps, but tokens are held by a forecast, and a hold on a rate simply ends with its lease.
 */
import type { Alarm } from "../../core/clock.ts";
import { clock } from "../../core/clock.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { serially } from "../../core/serially.ts";
import type { Amounts, Balance, TeamStore } from "../../stores/team-store.ts";
import {
  advance,
  combine,
  covers,
  heldByOthers,
  type Limits,
  minus,
  NOTHING,
  plus,
  Refusal,
  refusal,
  refusalForJobs,
  report,
  unused,
} from "./balance.ts";

export interface Claim {
  /** The claim is refused unless so much is unused. */
  least: Amounts;
  /** It waits until so much is also free of holds. */
  need: Amounts;
  /** What it takes once it is granted. Asked at that moment, since calls that end meanwhile improve the forecast. */
  take(): Amounts;
  /** The money and tokens that it holds, from its grant until it is settled. The meter's to set. */
  held?: Amounts;
}

export interface MeterParts {
  store: TeamStore;
  /** The meters that have something to tell the store. Their owner calls `tick` on each. */
  busy: Set<Meter>;
  maxWaitMs(): number;
  /** Hears of each balance that a meter has stored. */
  written?(id: string, limits: Limits, balance: Balance): void;
}

interface Waiter {
  exchange: Exchange;
  claim: Claim;
  since: number;
  deadline: number;
  resolve(): void;
  reject(error: unknown): void;
}

/** What one write to the store decides. It takes effect only once the write has succeeded. */
interface Round {
  counted: Amounts;
  decidedAt: number;
  ceiling: Amounts;
  verdicts: [Waiter, Amounts | GatewayError][];
  hasSpare: boolean;
}

/** A live process renews its hold three times in this time, so one that does not is dead or cut off from the store. */
export const LEASE_MS = 15_000;
/** How long an answer of the store may be acted on. It is far less than a lease, so the hold behind it still stands. */
const FRESH_MS = 1000;
/** The store does not announce that another process has let go of a hold, so waiters ask. */
const POLL_MS = 50;
/** Of what is left, a busy process holds up to this part beyond its calls, and admits from it without the store. */
const SPARE = 1 / 16;

/** One request makes several claims, on several meters, and they share one allowance of waiting. */
const waitedMs = new WeakMap<Exchange, number>();

/**
 * One process's view of the limits of one key, person or team. A call that only holds stand in the way of waits for
 * them to settle.
 */
export class Meter {
  readonly #process = crypto.randomUUID().slice(-12);
  /** All that this process has ever used. The share says how much of it is stored, so a repeated write adds nothing. */
  readonly #used = { ...NOTHING };
  /** Of the latest write that is known to have arrived: what it counted, what it left, and when it was decided. */
  #stored = NOTHING;
  #balance: Balance | undefined;
  #writtenAt = -Infinity;
  /** The claims that hold something, and their sum. */
  #holds = 0;
  readonly #reserved = { ...NOTHING };
  /** The stored hold covers `#used` and `#reserved` together up to here, so no call below it needs the store. */
  #ceiling = NOTHING;
  /** `#ceiling` may be used until then. */
  #freshUntil = -Infinity;
  readonly #waiters = new Set<Waiter>();
  /** A spare is held until then. */
  #busyUntil = 0;
  /** The most money that the hold has lately had to cover, and the latest call's part in it. */
  #peakUsd = 0;
  #callUsd = 0;
  #hasNews = false;
  #isWriting = false;
  #poll: Alarm | undefined;

  constructor(
    readonly id: string,
    public limits: Limits,
    private readonly parts: MeterParts,
  ) {}

  /** The ceiling came from the old limits, so the next call asks the store. */
  setLimits(limits: Limits): void {
    this.limits = limits;
    this.#freshUntil = -Infinity;
  }

  /** In the current period, as of the latest write and with what this process has spent since. */
  get spentUsd(): number {
    return (this.#balance?.spent[this.limits.budget_period] ?? 0) + this.#used.usd - this.#stored.usd;
  }

  /** Throws, or rejects, with a GatewayError to refuse. */
  claim(exchange: Exchange, claim: Claim, now = clock.elapsed()): void | Promise<void> {
    this.#busyUntil = now + FRESH_MS;
    if (now < this.#freshUntil) {
      const amounts = claim.take();
      if (this.#waiters.size === 0 && this.#hasRoom(amounts, claim.least)) return this.#grant(claim, amounts);
      const refused = refusal(this.#advanced(this.#balance, this.limits), this.limits, claim.least);
      if (refused) throw refused;
    }
    return this.#wait(exchange, claim, now);
  }

  /** Apart from `claim`, since the variables of its closures would be allocated on every call. */
  #wait(exchange: Exchange, claim: Claim, now: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const since = now - (waitedMs.get(exchange) ?? 0);
      const waiter = { exchange, claim, since, deadline: since + this.parts.maxWaitMs(), resolve, reject };
      this.#waiters.add(waiter);
      exchange.onCancel((reason) => this.#waiters.delete(waiter) && reject(reason));
      this.#syncForWaiters();
    });
  }

  /** Puts what has really been used in the place of what the claim holds. */
  settle(claim: Claim | undefined, usd: number, tokens: number): void {
    this.#used.usd += usd;
    this.#used.tokens += tokens;
    const held = claim?.held;
    if (held) {
      claim.held = undefined;
      // Sums of floats drift, so the last call to end resets these.
      const isLast = --this.#holds === 0;
      this.#reserved.usd = isLast ? 0 : this.#reserved.usd - held.usd;
      this.#reserved.tokens = isLast ? 0 : this.#reserved.tokens - held.tokens;
    }
    this.#noteNews();
    if (this.#waiters.size > 0) this.#syncForWaiters();
  }

  /** Gives back all that a granted claim has taken, since another meter has refused the request. */
  withdraw(claim: Claim): void {
    this.#used.requests -= claim.need.requests;
    this.settle(claim, 0, 0);
  }

  /** Reports what has changed, and renews the hold of long calls. */
  tick(): Promise<void> | undefined {
    const isHolding = this.#holds > 0;
    const needsRenewal = isHolding && clock.elapsed() - this.#writtenAt > LEASE_MS / 3;
    // A caller that reads the store next must wait for a write that is under way, and hear if it fails.
    if (this.#hasNews || this.#isWriting || needsRenewal) return this.#sync();
    if (!isHolding) this.parts.busy.delete(this);
    return undefined;
  }

  /** Edits the stored balance, for what is no part of this process's share. `edit` may be called again. */
  async amend<Result>(edit: (balance: Balance) => Result): Promise<Result> {
    await this.tick();
    const { limits } = this;
    let result!: Result;
    const written = await this.parts.store.changeBalance(this.id, (stored) => {
      const balance = this.#advanced(stored, limits);
      result = edit(balance);
      return balance;
    });
    this.#freshUntil = -Infinity;
    this.parts.written?.(this.id, limits, written);
    return result;
  }

  /** Reports the last spend, and gives back the spare. */
  close(): Promise<void> {
    this.#busyUntil = 0;
    return this.#sync();
  }

  #noteNews(): void {
    if (this.#hasNews) return;
    this.#hasNews = true;
    this.parts.busy.add(this);
  }

  #hasRoom(amounts: Amounts, least: Amounts): boolean {
    const room = {
      usd: this.#ceiling.usd - (this.#used.usd + this.#reserved.usd),
      requests: this.#ceiling.requests - this.#used.requests,
      tokens: this.#ceiling.tokens - (this.#used.tokens + this.#reserved.tokens),
    };
    return covers(room, amounts) && covers(room, least);
  }

  /** A request is used up at once; money and tokens are only held. */
  #grant(claim: Claim, amounts: Amounts): void {
    const { usd, requests, tokens } = amounts;
    this.#used.requests += requests;
    this.#noteNews();
    if (usd === 0 && tokens === 0) return;
    claim.held = amounts;
    this.#holds++;
    this.#reserved.usd += usd;
    this.#reserved.tokens += tokens;
    this.#callUsd = usd;
    this.#peakUsd = Math.max(this.#peakUsd, this.#used.usd - this.#stored.usd + this.#reserved.usd);
  }

  #advanced(stored: Balance | undefined, limits: Limits): Balance {
    return advance(stored, limits, clock.now(), clock.elapsed() - this.#writtenAt);
  }

  /** A failed write rejects every waiter, so nobody else needs to hear of it. */
  #syncForWaiters(): void {
    this.#sync().catch(() => {});
  }

  readonly #sync = serially(async () => {
    this.#poll?.close();
    const { limits } = this;
    let round!: Round;
    this.#hasNews = false;
    this.#isWriting = true;
    try {
      this.#balance = await this.parts.store.changeBalance(this.id, (stored) => {
        const balance = report(this.#advanced(stored, limits), limits, this.#process, this.#used, this.#stored);
        round = this.#decide(balance, limits);
        return balance;
      });
    } catch (error) {
      this.#freshUntil = -Infinity;
      this.#noteNews();
      for (const waiter of this.#waiters) waiter.reject(error);
      this.#waiters.clear();
      throw error;
    } finally {
      this.#isWriting = false;
    }
    this.#stored = round.counted;
    this.#writtenAt = round.decidedAt;
    this.#ceiling = round.ceiling;
    if (limits === this.limits) this.#freshUntil = round.decidedAt + FRESH_MS;
    this.#peakUsd = Math.max(this.#peakUsd / 2, this.#callUsd);
    // A spare has to be given back by a later write.
    if (round.hasSpare) this.#noteNews();
    for (const [waiter, verdict] of round.verdicts) this.#answer(waiter, verdict);
    this.parts.written?.(this.id, limits, this.#balance);
    if (this.#waiters.size > 0) this.#poll = clock.after(POLL_MS, () => this.#syncForWaiters());
  });

  #answer(waiter: Waiter, verdict: Amounts | GatewayError): void {
    waitedMs.set(waiter.exchange, clock.elapsed() - waiter.since);
    // The store holds an amount for a waiter that left during the write, and must be told.
    if (!this.#waiters.delete(waiter)) this.#noteNews();
    else if (verdict instanceof GatewayError) waiter.reject(verdict);
    else {
      this.#grant(waiter.claim, verdict);
      waiter.resolve();
    }
  }

  /** Serves the waiters in order, and writes this process's share into the balance. */
  #decide(balance: Balance, limits: Limits): Round {
    const now = clock.elapsed();
    const free = minus(unused(balance, limits), heldByOthers(balance, this.#process));
    const verdicts: Round["verdicts"] = [];
    let held = { ...this.#reserved };
    // What the waiters ahead still need is kept for them, so that small calls cannot starve a large one.
    let awaited: Amounts = NOTHING;
    for (const waiter of this.#waiters) {
      const { least, need } = waiter.claim;
      const refused = refusal(balance, limits, least) ?? refusalForJobs(balance, limits, least);
      if (refused) verdicts.push([waiter, refused]);
      else if (covers(minus(free, plus(held, awaited)), need)) {
        const amounts = waiter.claim.take();
        held = plus(held, amounts);
        verdicts.push([waiter, amounts]);
      } else if (now >= waiter.deadline) verdicts.push([waiter, crowdedOut(limits)]);
      else awaited = plus(awaited, need);
    }
    const hasSpare = now < this.#busyUntil;
    if (hasSpare) held = this.#withSpare(held, free);
    const counted = { ...this.#used };
    balance.shares[this.#process] = { held, until: balance.at + LEASE_MS, counted };
    // The part of a hold that lies beyond the limit belongs to the one call that may pass it, and is not used again.
    const usable = combine(held, free, (mine, all) => (all === Infinity ? all : Math.min(mine, all)));
    const ceiling = plus(counted, usable);
    // Until the store answers, either the old hold or the new one may be the one that others see.
    this.#ceiling = combine(this.#ceiling, ceiling, Math.min);
    return { counted, decidedAt: now, ceiling, verdicts, hasSpare };
  }

  #withSpare(held: Amounts, free: Amounts): Amounts {
    const most = combine(held, free, (mine, all) => (all === Infinity ? mine : mine + Math.max(0, all - mine) * SPARE));
    // If this process dies its hold is forfeited, so it takes no more money than its traffic calls for.
    const usd = Math.min(most.usd, 2 * Math.max(held.usd, this.#peakUsd));
    return { usd, requests: Math.floor(most.requests), tokens: most.tokens };
  }
}

function crowdedOut(limits: Limits): Refusal {
  const reserved = "has what is left of its budget or rate reserved for calls that are still running.";
  return new Refusal(limits, "rate_limit_exceeded", `${reserved} Retry when they end.`);
}
