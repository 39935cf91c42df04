import type { Config, ConfigFiles } from "../config/config.ts";
import { accountsOf, type Limits, type Route } from "../config/files/capacity.ts";
import type { Target } from "../core/exchange.ts";
import type { Model } from "../models/model.ts";
import { targetsOf } from "../models/reach.ts";
import { idOf, Quota, type Scope } from "./quota.ts";
import { runtimeScope } from "./quota-scope.ts";

/** What Service Quotas lists, as far as it is known without waiting. */
export interface LimitListing {
  limitsOf(target: Target, matchId: string, route: Route): Limits | undefined;
}

/** The quotas that a call may use. An alias may give them weights, in the same order, in place of their accounts'. */
export type Choices = Quota[] & { weights?: (number | undefined)[] };

const CHECK_EVERY_MS = 1000;
/** Clients may name any model, so beyond this many the quotas that have served nothing are dropped. */
const SWEEP_AT = 4096;

/** The quotas of all accounts and regions, with their stated limits. */
export class Pool {
  readonly quotas = new Map<string, Quota>();
  #memo: { files: ConfigFiles; onRuntime: WeakMap<Model, Quota[]>; onMantle: WeakMap<Model, Quota[]> } | undefined;
  #sweepAt = SWEEP_AT;

  constructor(
    private readonly config: Config,
    private readonly listing: LimitListing | undefined,
  ) {}

  /** Those that a call to the model may use. Throws if there is none. */
  quotasFor(model: Model, isOnMantle: boolean, now: number): Choices {
    const { files } = this.config;
    if (this.#memo?.files !== files) this.#memo = { files, onRuntime: new WeakMap(), onMantle: new WeakMap() };
    const memo = isOnMantle ? this.#memo.onMantle : this.#memo.onRuntime;
    let quotas = memo.get(model);
    if (!quotas) {
      quotas = this.#choicesFor(model, isOnMantle, now);
      memo.set(model, quotas);
    }
    for (const quota of quotas) if (now >= quota.checkAt) this.#configure(quota, now);
    return quotas;
  }

  quotaOf(scope: Scope, matchId: string, now: number): Quota {
    if (this.quotas.size >= this.#sweepAt) this.#sweep();
    const quota = this.quotas.get(idOf(scope)) ?? new Quota(scope, matchId);
    this.quotas.set(quota.id, quota);
    if (now >= quota.checkAt) this.#configure(quota, now);
    return quota;
  }

  #sweep(): void {
    for (const { id, isKnown, open } of this.quotas.values())
      if (!isKnown && open.members.length === 0) this.quotas.delete(id);
    this.#sweepAt = this.quotas.size + SWEEP_AT;
  }

  #choicesFor(model: Model, isOnMantle: boolean, now: number): Choices {
    const { matchId } = model;
    const scope = runtimeScope(model, this.config.files);
    const route = isOnMantle ? "mantle" : scope.route;
    const targets = targetsOf(model, isOnMantle, this.config);
    const choices: Choices = targets.map(({ account, region }) =>
      this.quotaOf({ account, region, model: model.quotaName ?? scope.model, route }, matchId, now),
    );
    if (model.places) choices.weights = targets.map(({ weight }) => weight);
    return choices;
  }

  #configure(quota: Quota, now: number): void {
    const { scope, matchId, target } = quota;
    const file = this.config.files.capacity;
    const stated = statedLimits(file, scope, matchId);
    const listed = scope.model === matchId ? this.listing?.limitsOf(target, matchId, scope.route) : undefined;
    quota.setLimits({ ...listed, ...stated });
    quota.source = stated ? "operator" : listed && "service_quotas";
    const rates = file.burndown.filter(({ match }) => matchId.includes(match));
    quota.burndown = rates.toSorted((a, b) => b.match.length - a.match.length)[0]?.rate ?? 1;
    quota.weight = accountsOf(file).find(({ name }) => name === scope.account)?.weight ?? 1;
    quota.checkAt = now + CHECK_EVERY_MS;
  }
}

/** The first `[[quota]]` that fits. */
export function statedLimits(
  { quota }: Config["files"]["capacity"],
  scope: Scope,
  matchId: string,
): Limits | undefined {
  return quota?.find(
    ({ model, account = scope.account, region = scope.region, route = scope.route }) =>
      account === scope.account &&
      region === scope.region &&
      route === scope.route &&
      (scope.model === matchId ? matchId.includes(model) : scope.model.toLowerCase() === model),
  );
}
