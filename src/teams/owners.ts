import { OPERATOR } from "../http/auth.ts";
import { type Owner, type Owners, unknownOwner } from "../http/owners.ts";
import type { Callers } from "./callers.ts";
import { claimedUser } from "./claims.ts";
import type { Directory } from "./directory.ts";
import { spendOf } from "./limits/balance.ts";
import { jobFunds } from "./limits/job-funds.ts";
import type { Tab } from "./tab.ts";

/** Finds keys, the API key and people by their ids. */
export function teamOwners(
  directory: Directory,
  callers: Callers,
  apiKey: string | undefined,
  flush: () => Promise<unknown>,
): Owners {
  async function tabOf({ id, user, teamId }: Owner): Promise<Tab | undefined> {
    if (id === OPERATOR.id) return apiKey ? callers.ofSecret(apiKey) : undefined;
    const find = (): Tab | undefined => callers.ofId(id, user, teamId);
    // Another process may have made the key or the team a moment ago.
    return find() ?? directory.refresh().then(find);
  }

  return {
    recall: async (owner) => (await tabOf(owner)) ?? { id: owner.id, refusal: unknownOwner() },
    async budgetsOf(owner) {
      const meters = (await tabOf(owner))?.grant.meters.filter(({ limits }) => limits.budget_usd !== null) ?? [];
      if (meters.length === 0) return new Map();
      await Promise.all(meters.map((meter) => meter.tick()));
      const balances = await directory.store.balances(meters.map(({ id }) => id));
      return new Map(
        meters.map(({ id, limits }) => [id, (limits.budget_usd ?? 0) - spendOf(balances.get(id), limits).spent_usd]),
      );
    },
    fundsOf: (owner, job) => jobFunds(directory.store, job, async () => (await tabOf(owner))?.grant.meters ?? []),
    namesBudgetedUser: async (owner, headers, body) =>
      Boolean((await tabOf(owner))?.grant.limitsClaimedUsers && claimedUser(headers, body)),
    flush,
  };
}
