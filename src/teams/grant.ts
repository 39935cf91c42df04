import type { LRUCache } from "lru-cache";
import type { Config } from "../config/config.ts";
import { SERVICE_TIERS } from "../config/service-tiers.ts";
import { legalMetadata } from "../conversation/policy/bedrock-options.ts";
import { GatewayError } from "../core/errors.ts";
import type { Caller, ModelIds, Priority } from "../core/exchange.ts";
import { isAllowed } from "../models/model.ts";
import type { KeyRecord, TeamRecord } from "../stores/team-store.ts";
import { narrower } from "./geographies.ts";
import { DEFAULTS } from "./key-fields.ts";
import type { Forecast } from "./limits/forecast.ts";
import type { Meter } from "./limits/meter.ts";
import { type Meters, memberId } from "./meters.ts";

/** A stored key, a person who has signed in, or, with neither, the API key. */
export interface Holder {
  id: string;
  key?: KeyRecord;
  team?: TeamRecord;
  /** The key's owner, or the person. */
  user?: string;
}

export interface GrantParts {
  config: Config;
  meters: Meters;
  /** What has been learned of a holder's calls, by model. It outlasts their grants. */
  forecastsOf(id: string): LRUCache<string, Forecast>;
  /** By the directory as it is now, and whatever has become of the secret. */
  refusalOf(holder: Holder): GatewayError | undefined;
}

/** What a holder may do, worked out from its key and its team. A change to the directory or to a file makes a new one. */
export class Grant {
  readonly files: Config["files"];
  readonly name: string | undefined;
  readonly teamTag: Caller["teamTag"];
  readonly shareId: Caller["shareId"];
  readonly metadata: Caller["metadata"];
  readonly priority: Priority;
  readonly geography: string | undefined;
  readonly allows: Caller["allows"];
  readonly tiers: readonly string[];
  /** The key's, the person's and the team's, in that order. Each counts spend, whether or not it has a limit. */
  readonly meters: readonly Meter[];
  /** Whether a user whom a request names has a budget. */
  readonly limitsClaimedUsers: boolean;
  readonly isLimited: boolean;
  readonly forecasts: LRUCache<string, Forecast>;
  /** Why it may not call at all. */
  readonly #problem: string | undefined;

  constructor(
    readonly holder: Holder,
    readonly parts: GrantParts,
  ) {
    const { id, key, team, user } = holder;
    const { config, meters } = parts;
    this.files = config.files;
    this.name = key?.name ?? user;
    // A person names their own keys, and could choose the name under which AWS bills somebody else.
    this.teamTag = team && user ? team.name : key?.name;
    // They also make their own keys, and must not get a share with each.
    this.shareId = team && user && memberId(team.id, user);
    const named = Object.entries({ gateway_key: key?.name, gateway_team: team?.name, gateway_user: user });
    const pairs = named.flatMap(([field, value]) => (value ? [[field, legalMetadata(value)]] : []));
    this.metadata = pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
    this.priority = key?.priority && key.priority !== "normal" ? key.priority : (team?.priority ?? "normal");
    this.allows = allowing([key?.models ?? [], team?.models ?? []].filter((list) => list.length > 0));
    // A key that is older than the field was issued with every tier, and keeps them.
    this.tiers = user && !key ? DEFAULTS.service_tiers : (key?.service_tiers ?? SERVICE_TIERS);
    this.meters = [
      ...(key ? [meters.ofKey(key)] : []),
      ...(team && user ? [meters.ofMember(team, user)] : []),
      ...(team ? [meters.ofTeam(team)] : []),
    ];
    this.limitsClaimedUsers = !user && typeof team?.member_budget_usd === "number";
    this.isLimited = this.limitsClaimedUsers || this.meters.some(isLimited);
    this.forecasts = parts.forecastsOf(id);
    const geography = narrower(config.files.regions, key?.geography, team?.geography);
    this.geography = geography ? `${geography}.` : undefined;
    if (key?.team && (!team || team.deleted_at)) this.#problem = "This key's team has been deleted.";
    else if (geography === undefined) this.#problem = "No geography of regions.toml fits this key and its team.";
  }

  refusal(): GatewayError | undefined {
    return this.#problem ? new GatewayError("access_denied", this.#problem) : undefined;
  }
}

/** Only what every list allows. */
function allowing(lists: string[][]): Caller["allows"] {
  if (lists.length === 0) return undefined;
  const verdicts = new WeakMap<ModelIds, boolean>();
  const judge = (model: ModelIds): boolean => lists.every((list) => isAllowed(model, list));
  return (model) => verdicts.getOrInsertComputed(model, judge);
}

export function isLimited({ limits }: Meter): boolean {
  return (limits.budget_usd ?? limits.rpm ?? limits.tpm) !== null;
}
