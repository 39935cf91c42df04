import type { Config } from "../config/config.ts";
import { badRequest } from "../core/errors.ts";
import { type Destination, type Followed, follow } from "./aliases.ts";
import { mantleServes, onlyMantleServes } from "./backends.ts";
import type { Catalog } from "./catalog.ts";
import { canCall, geographyOf, homeGeographies, isEverywhere, listedRegions, staysWithin } from "./geography.ts";
import { type Model, ModelRefused, traitsOf, withFacts } from "./model.ts";
import type { Offers } from "./offers.ts";
import { regionsOf } from "./reach.ts";
import { hidesItsRegions, isInside, keepsInside, regionsInside } from "./residency.ts";
import { retirementOf } from "./retirement.ts";
import { isApplicationProfile, isSameModel, regionOfArn, resourceOf } from "./spellings.ts";

const MODEL_ID = /^[a-z0-9][\w.:/-]{0,2047}$/i;

export interface Bounds {
  /** The geography of the model for which this one stands in. A `global.` profile may leave it, since it was named. */
  within?: string;
  /** The caller's geography, which nothing may leave. */
  residency?: string;
}

type Group = [Destination, ...Destination[]];

/** Works out what is called, and what is known of it, for the ids at which a name's aliases end. */
export class Describer {
  constructor(
    private readonly config: Config,
    private readonly catalog: Catalog,
    private readonly offers: Offers,
  ) {}

  /** Destinations that differ only in place become one model, so that their quotas and caches are managed together. */
  describe(name: string, { destinations, fallbacks, overflowFallbacks }: Followed, bounds: Bounds): Promise<Model>[] {
    const { regions: file } = this.config.files;
    const areasOf = (regions: string[] = []): string[] => [
      ...new Set(regions.map((region) => homeGeographies(file, region).join())),
    ];
    const groups = Map.groupBy(destinations, ({ id, presets, aliases, outputCap, regions }) =>
      JSON.stringify([id, presets, aliases, outputCap, geographyOf(file, id) ?? areasOf(regions)]),
    );
    return [...groups.values()].map(async (group) => ({
      ...(await this.#describe(name, group as Group, bounds)),
      fallbacks,
      overflowFallbacks,
      weight: groups.size > 1 ? group.reduce((sum, { weight = 1 }) => sum + weight, 0) : undefined,
    }));
  }

  /** Another geography's profile becomes this one's. Any other name is unchanged. */
  localise(name: string, geography: string): string {
    const prefix = geographyOf(this.config.files.regions, name);
    return prefix && !keepsInside(this.config, prefix, geography)
      ? this.#through(geography, name.slice(prefix.length))
      : name;
  }

  /** Whether anything but the choice of a region could take a prompt for the model out of the geography. */
  async mayLeave({ callId, geography: prefix, region }: Model, geography: string): Promise<boolean> {
    const { config } = this;
    if (prefix && !keepsInside(config, prefix, geography)) return true;
    if ([region, regionOfArn(callId)].some((one) => one && !isInside(config, one, geography))) return true;
    if (!hidesItsRegions(callId)) return false;
    const stated = geographyOf(config.files.regions, this.#statedModel(callId) ?? "");
    if (stated) return !keepsInside(config, stated, geography);
    const regions = isApplicationProfile(callId) && (await this.catalog.applicationProfile(callId))?.regions;
    return !regions || regions.length === 0 || !regions.every((one) => isInside(config, one, geography));
  }

  /** Every API would call it on mantle, which serves it in none of the regions that it may go to. */
  isOutOfMantlesReach(model: Model): boolean {
    const { available_regions: served } = model.params;
    if (!served || model.region || !onlyMantleServes(model)) return false;
    const regions = model.places || model.residency ? regionsOf(model, this.config) : listedRegions(this.config);
    return !regions.some((listed) => served.includes(listed));
  }

  async #describe(name: string, group: Group, bounds: Bounds): Promise<Model> {
    const { files, settings } = this.config;
    const { regions } = files;
    const { residency } = bounds;
    const { aliases, presets, outputCap } = group[0];
    let { id } = group[0];
    // A profile that the client itself named is refused, since it must learn that it did not get what it asked for.
    if (residency && !name.toLowerCase().endsWith(id.toLowerCase())) id = this.localise(id, residency);
    const route = regions.route?.find(({ model_id }) => model_id === id || model_id === name);
    const named = route?.rewritten_model_id ?? id;
    if (!MODEL_ID.test(named)) throw badRequest("model", "is not a Bedrock model id, profile id, ARN or alias");
    const moved = await this.#moved(named, new Set());
    const area = bounds.within ?? residency;
    const asked = geographyOf(regions, resourceOf(named));
    const callId = moved && area && !asked ? this.localise(moved.callId, area) : (moved?.callId ?? named);
    const isPinned = moved?.region || group.some((one) => one.accounts ?? one.regions);
    const places = group.map(({ accounts, regions: its, weight }) => ({
      accounts,
      regions: moved?.region ? [moved.region].filter((one) => its?.includes(one) ?? true) : its,
      weight,
    }));
    const pinned = places.every((one) => one.regions) ? places.flatMap((one) => one.regions ?? []) : undefined;

    const resource = resourceOf(callId);
    const matchId = await this.#matchIdOf(callId);
    const geography = geographyOf(regions, resource);
    if (bounds.within && asked && !staysWithin(regions, asked, bounds.within))
      throw new ModelRefused(named, `${named} would take the prompt out of ${bounds.within}`);
    let within = (moved && !geography && asked) || bounds.within;
    if (within && residency && !keepsInside(this.config, within, residency)) within = undefined;
    const foundation = this.catalog.foundations.get(matchId);
    const isBare = callId.toLowerCase() === matchId;
    const model: Model = {
      callId,
      matchId,
      geography,
      homeGeography: isBare ? (within ?? this.#homeOf(matchId, route?.region, pinned, residency)) : undefined,
      isHomeProfile: this.offers.isHomeProfile(resource, geography),
      confinedTo: geography && isEverywhere(regions, geography) ? undefined : (within ?? residency),
      residency,
      region: route?.region,
      places: isPinned ? places : undefined,
      isListed: foundation !== undefined,
      acceptsImages: foundation?.acceptsImages,
      retirement: retirementOf(files.models, matchId, foundation),
      aliases,
      presets: Object.keys(presets).length > 0 ? presets : undefined,
      fallbacks: [],
      overflowFallbacks: [],
      outputCap,
      ...traitsOf(files, matchId, callId),
    };
    const { homeGeography } = model;
    if (homeGeography && this.isOutOfMantlesReach(model) && this.offers.has(homeGeography, matchId)) {
      const onRuntime = { ...model, ...traitsOf(files, matchId, homeGeography + callId) };
      return withFacts(onRuntime, { capabilities: ["profile_only"] });
    }
    if (homeGeography && !route && !pinned && !model.params.available_regions)
      model.confinedTo ??= this.offers.firstTryWithin(matchId, homeGeography);
    // The catalog is the home region's. A region that was chosen for the model may serve it on demand.
    const isElsewhere = route || pinned?.some((one) => one !== settings.AWS_REGION);
    const needsProfile = foundation?.onDemand === false && !isElsewhere && !mantleServes(model);
    return withFacts(model, { capabilities: needsProfile ? ["profile_only"] : [] });
  }

  /** The prefix that a bare id takes if it needs one: that of the home region, or else of a region that it may go to. */
  #homeOf(matchId: string, routed?: string, pinned?: string[], residency?: string): string | undefined {
    const { config } = this;
    const inside = residency ? regionsInside(config, residency) : undefined;
    const usable = pinned?.filter((one) => inside?.includes(one) ?? true) ?? inside;
    const region = routed ?? (usable?.includes(config.settings.AWS_REGION) ? undefined : usable?.[0]);
    const prefix = this.offers.homeGeography(matchId, region);
    return prefix && residency && !keepsInside(config, prefix, residency) ? residency : prefix;
  }

  /** What a `[[move]]` puts in the id's place. It keeps a profile's geography and an ARN's region. */
  async #moved(callId: string, seen: Set<object>): Promise<{ callId: string; region?: string } | undefined> {
    const { models, regions } = this.config.files;
    if (!models.move) return undefined;
    const matchId = await this.#matchIdOf(callId);
    const move = models.move.find(
      (one) => !seen.has(one) && isSameModel(one.from.slice(geographyOf(regions, one.from)?.length), matchId),
    );
    if (!move) return undefined;
    const { destinations } = follow(move.to, models, (one) => this.catalog.findByMakersName(one));
    const { id: to } = destinations[0] as Destination;
    const prefix = geographyOf(regions, resourceOf(callId));
    const region = regionOfArn(callId);
    const bare = to.slice(geographyOf(regions, to)?.length);
    const next = prefix ? this.#through(prefix, bare) : region ? bare : to;
    const further = await this.#moved(next, seen.add(move));
    return { callId: further?.callId ?? next, region };
  }

  /** The profile where it is known to exist. A bare id gains the prefix later, if it turns out to need one. */
  #through(prefix: string, bareId: string): string {
    const { regions } = this.config.files;
    const matchId = bareId.toLowerCase();
    const isOnDemand = this.catalog.foundations.get(matchId)?.onDemand;
    const takesIt = this.offers.has(prefix, matchId) || (isEverywhere(regions, prefix) && !isOnDemand);
    const isCallable = listedRegions(this.config).some((region) => canCall(regions, region, prefix));
    return takesIt || !(isCallable || bareId.startsWith("arn:")) ? prefix + bareId : bareId;
  }

  async #matchIdOf(callId: string): Promise<string> {
    const behind = (await this.#modelBehind(callId)) ?? resourceOf(callId);
    return behind.slice(geographyOf(this.config.files.regions, behind)?.length).toLowerCase();
  }

  async #modelBehind(callId: string): Promise<string | undefined> {
    const stated = this.#statedModel(callId);
    if (stated) return stated;
    if (!isApplicationProfile(callId)) return this.catalog.systemProfiles.get(callId)?.foundationId;
    return (await this.catalog.applicationProfile(callId))?.foundationId;
  }

  #statedModel(callId: string): string | undefined {
    return this.config.files.models.profile?.find(({ id }) => id === callId)?.model;
  }
}
