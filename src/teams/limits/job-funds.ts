/*
 * A batch job outlasts any process, so it has a share of its own in each balance. `held` is what it may still cost, and
 * `counted` has its charges so far, with the number of its charged slices as `requests`. A slice's cost and that number
 * are one write, so whichever process repeats a charge adds nothing.
 */
import { clock, DAY_MS } from "../../core/clock.ts";
import type { JobFunds } from "../../http/owners.ts";
import type { Balance, TeamStore } from "../../stores/team-store.ts";
import { advance, isJob, JOB_PREFIX, type Limits, NOTHING, unused } from "./balance.ts";
import type { Meter } from "./meter.ts";
import { addSpend } from "./periods.ts";

/** A batch's window, and the three days after which it is given up. */
const HOLD_MS = 4 * DAY_MS;
/** What a process that has lost the job still sends after its release counts as charged already. */
const ALL_SLICES = Number.MAX_SAFE_INTEGER;

/** `metersNow` is asked at each step, since a key may change teams while its job runs. */
export function jobFunds(store: TeamStore, job: string, metersNow: () => Promise<readonly Meter[]>): JobFunds {
  const name = JOB_PREFIX + job;
  // The one call that may pass a budget must not stop the job, so it is judged again only by changed limits.
  const granted = new WeakSet<Limits>();
  return {
    async hold(usd) {
      for (const meter of await metersNow()) {
        const { limits } = meter;
        if (limits.budget_usd === null || granted.has(limits)) continue;
        if (!(await meter.amend((balance) => hold(balance, limits, name, usd)))) return false;
        granted.add(limits);
      }
      return true;
    },
    async charge(slice, usd) {
      for (const meter of await metersNow()) await meter.amend((balance) => charge(balance, name, slice, usd));
    },
    async release(budgets) {
      for (const id of new Set([...budgets, ...(await metersNow()).map((meter) => meter.id)]))
        await store.changeBalance(id, (stored) => released(stored, name));
    },
  };
}

/** A new hold must fit beside all others. One that stands need only fit after those of older jobs. */
function hold(balance: Balance, limits: Limits, name: string, usd: number): boolean {
  const own = balance.shares[name];
  let free = unused(balance, limits).usd;
  for (const [id, { held, until }] of Object.entries(balance.shares)) {
    if (id === name) break;
    if (balance.at < until && (!own || isJob(id))) free -= held.usd;
  }
  if (usd > free || own?.counted.requests) return false;
  balance.shares[name] = { held: { ...NOTHING, usd }, until: balance.at + HOLD_MS, counted: NOTHING };
  return true;
}

function charge({ shares, spent, at }: Balance, name: string, slice: number, usd: number): void {
  const { held = NOTHING, counted = NOTHING } = shares[name] ?? {};
  if (slice < counted.requests) return;
  addSpend(spent, usd, at, at);
  shares[name] = {
    held: { ...NOTHING, usd: Math.max(0, held.usd - usd) },
    until: at + HOLD_MS,
    counted: { usd: counted.usd + usd, requests: slice + 1, tokens: 0 },
  };
}

/** It needs no limits, so it also works for a team that the key has left. */
function released(stored: Balance | undefined, name: string): Balance {
  const balance = stored ?? advance(stored, { rpm: null, tpm: null }, clock.now());
  const share = balance.shares[name];
  if (share)
    balance.shares[name] = { held: NOTHING, until: balance.at, counted: { ...share.counted, requests: ALL_SLICES } };
  return balance;
}
