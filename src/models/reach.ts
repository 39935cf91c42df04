import type { Config } from "../config/config.ts";
import { type Account, accountsOf } from "../config/files/capacity.ts";
import { unsupported } from "../core/errors.ts";
import type { Target } from "../core/exchange.ts";
import { eligibleRegions, isNearHome, saysWhere } from "./geography.ts";
import { hasIdLike, type Model, type Place } from "./model.ts";
import { isInside, noRegionInside } from "./residency.ts";
import { accountOfArn, isApplicationProfile } from "./spellings.ts";

export interface WeightedTarget extends Target {
  /** Set if an alias gives one. Otherwise the account's applies. */
  weight?: number;
}

/** Every account and region to which a call to the model may go, by today's files. Throws if there is none. */
export function targetsOf(model: Model, isOnMantle: boolean, config: Config): WeightedTarget[] {
  const { places, residency } = model;
  let refusal: unknown;
  const eligible = accountsFor(model, config).flatMap(({ name: account, regions }) => {
    try {
      return eligibleRegions(model, isOnMantle, config, regions).map((region) => ({ account, region }));
    } catch (thrown) {
      refusal ??= thrown;
      return [];
    }
  });
  const inside = residency ? eligible.filter(({ region }) => isInside(config, region, residency)) : eligible;
  const isDirected = saysWhere(model, config.files);
  const isNear = ({ region }: Target): boolean => isDirected || isNearHome(region, config);
  // An alias's accounts, or mantle's few regions for a model, may all lie elsewhere. The operator has then chosen that.
  const nearest = (some: Target[]): Target[] => (some.some(isNear) ? some.filter(isNear) : some);
  const isScarce = isOnMantle && model.params.available_regions;
  const targets = places ? placed(inside, places, nearest) : isScarce ? nearest(inside) : inside.filter(isNear);
  if (targets.length > 0) return targets;
  if (residency) throw noRegionInside(model, residency);
  if (places)
    throw unsupported(
      "model",
      `is kept by its name or an alias to ${inWords(places)}, where the gateway cannot call ${model.callId}`,
    );
  if (inside.length > 0)
    throw unsupported(
      "model",
      `stays in the geography of ${config.settings.AWS_REGION}, where no account in the gateway's capacity.toml has it. ` +
        "A route, or an alias with regions, can send it elsewhere",
    );
  throw refusal ?? unsupported("model", "is not among the models of any account in the gateway's capacity.toml");
}

/** The regions of those targets, on the runtime and on mantle if that serves the model. Empty if there is none. */
export function regionsOf(model: Model, config: Config, account?: string): string[] {
  const on = (isOnMantle: boolean): Target[] => {
    try {
      return targetsOf(model, isOnMantle, config).filter((one) => !account || one.account === account);
    } catch {
      return [];
    }
  };
  const targets = model.params.available_regions ? [...on(false), ...on(true)] : on(false);
  return [...new Set(targets.map(({ region }) => region))];
}

/** An ARN works only in its own account. That of the gateway's own credentials is unknown, so it may be any. */
function accountsFor(model: Model, { files }: Config): Account[] {
  const offering = accountsOf(files.capacity).filter(({ models = [] }) => hasIdLike(model, models));
  const owner = accountOfArn(model.callId);
  if (!owner) return offering;
  const owning = offering.filter(({ role }) => accountOfArn(role) === owner);
  return owning.length > 0 ? owning : offering.filter(({ role }) => !role);
}

/** A place's weight is shared evenly by the targets in it. `nearest` narrows a place that names no region. */
function placed(targets: Target[], places: Place[], nearest: (some: Target[]) => Target[]): WeightedTarget[] {
  const weights = new Map<Target, number | undefined>();
  for (const { accounts, regions, weight } of places) {
    const ofAccounts = targets.filter(({ account }) => accounts?.includes(account) ?? true);
    const its = regions ? ofAccounts.filter(({ region }) => regions.includes(region)) : nearest(ofAccounts);
    for (const target of its)
      weights.set(target, places.length > 1 ? (weights.get(target) ?? 0) + (weight ?? 1) / its.length : undefined);
  }
  return [...weights].map(([target, weight]) => ({ ...target, weight }));
}

function inWords(places: Place[]): string {
  const words = ({ accounts, regions }: Place): string =>
    `${accounts ? `the account ${accounts.join(" or ")}` : "any account"} in ${regions?.join(" or ") ?? "any region"}`;
  return places.map(words).join(", and ");
}

/** On Bedrock the model's id decides where a prompt goes, so a client's demand that the id does not meet must not pass. */
export function requireGeography(demanded: string, model: Model, config: Config): void {
  const wanted = demanded.toLowerCase();
  if (wanted === "global") return;
  const { geography, callId, weight } = model;
  const isOpaque = weight !== undefined || isApplicationProfile(callId);
  const own = geography ? [geography] : regionsOf(model, config);
  const places = isOpaque ? ["any region of its profile or its alias's targets"] : own;
  if (places.every((place) => place.split(/[.-]/, 1)[0] === wanted)) return;
  throw unsupported("inference_geo", `this model may run in ${places.join(", ")}; name a profile of that geography`);
}
