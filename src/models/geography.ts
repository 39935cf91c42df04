import type { Config, ConfigFiles } from "../config/config.ts";
import { accountsOf, regionsOfAccount } from "../config/files/capacity.ts";
import { unsupported } from "../core/errors.ts";
import type { Model } from "./model.ts";
import { regionOfArn } from "./spellings.ts";
import { taskOf } from "./tasks.ts";

type RegionsFile = ConfigFiles["regions"];
type Geography = NonNullable<RegionsFile["geography"]>[number];

function covers({ regions, except = [] }: Geography, region: string): boolean {
  const names = (start: string): boolean => start === "*" || region.startsWith(start);
  return regions.some(names) && !except.some(names);
}

/** The profile prefix with which an id begins. */
export function geographyOf(file: RegionsFile, id: string): string | undefined {
  const lowerCase = id.toLowerCase();
  return file.geography?.find(({ prefix }) => lowerCase.startsWith(prefix))?.prefix;
}

/** The prefixes through which a region may call a model unasked, narrowest first. */
export function homeGeographies(file: RegionsFile, region: string): string[] {
  return (file.geography ?? [])
    .filter((one) => !one.only_when_asked && covers(one, region))
    .map(({ prefix }) => prefix);
}

/** Whether a gateway at home in the region may call the geography's profiles when a client names them. */
export function isNeighbour(file: RegionsFile, region: string, prefix: string | undefined): boolean {
  const neighbours = file.geography?.find((one) => one.prefix === prefix)?.neighbours ?? [];
  return neighbours.some((start) => region.startsWith(start));
}

/** Every region that any account may be called in. */
export function listedRegions({ settings, files }: Config): string[] {
  return accountsOf(files.capacity).flatMap((account) => regionsOfAccount(account, settings));
}

export function canCall(file: RegionsFile, region: string, prefix: string): boolean {
  return file.geography?.some((one) => one.prefix === prefix && covers(one, region)) ?? true;
}

/** The geography that a prompt for this model is meant to stay in. Undefined if it is meant for any listed region. */
export function areaOf(model: Model, file: RegionsFile): string | undefined {
  if (model.geography) return isEverywhere(file, model.geography) ? undefined : model.geography;
  const region = model.region ?? regionOfArn(model.callId);
  return region ? homeGeographies(file, region).at(-1) : undefined;
}

/** Whether a prompt that is meant for `outer` may go to a profile of `inner`. `global.` may, since it was named. */
export function staysWithin(file: RegionsFile, inner: string, outer: string): boolean {
  const regions = file.geography?.find(({ prefix }) => prefix === inner)?.regions ?? [];
  return inner === outer || isEverywhere(file, inner) || regions.every((start) => canCall(file, start, outer));
}

export function isEverywhere(file: RegionsFile, prefix: string): boolean {
  return file.geography?.some((one) => one.prefix === prefix && one.only_when_asked) === true;
}

/** Whether its id, its caller or the operator's files say where it may go. Any other stays in the home geography. */
export function saysWhere(model: Model, { tasks }: ConfigFiles): boolean {
  const { geography, region, residency, confinedTo, callId } = model;
  return Boolean(
    geography ?? region ?? residency ?? confinedTo ?? regionOfArn(callId) ?? taskOf(tasks, model)?.leaves_home,
  );
}

/** Whether a model of tasks.toml stays near home. An alias that names only accounts says nothing about regions. */
export function isHomeBound(model: Model, files: ConfigFiles): boolean {
  if (!taskOf(files.tasks, model) || model.places?.every(({ regions }) => regions)) return false;
  return !saysWhere(model, files);
}

export function awayFromHome(home: string): string {
  return `outside the geography of ${home}, which a prompt leaves only with leaves_home in tasks.toml`;
}

/** Whether the region is the home region, or in its widest geography. */
export function isNearHome(region: string, { settings, files }: Pick<Config, "settings" | "files">): boolean {
  const area = homeGeographies(files.regions, settings.AWS_REGION).at(-1);
  return region === settings.AWS_REGION || (area !== undefined && canCall(files.regions, region, area));
}

/** The regions to which a call may go: never one that the operator did not list, or outside the model's geography. */
export function eligibleRegions(
  model: Model,
  isOnMantle: boolean,
  { settings, files }: Config,
  ofAccount?: string[],
): string[] {
  const { AWS_REGION: home } = settings;
  const { geography, confinedTo } = model;
  let regions = model.region ? [model.region] : regionsOfAccount({ regions: ofAccount }, settings);
  const keep = (isFit: (region: string) => boolean, where: () => string): void => {
    regions = regions.filter(isFit);
    if (regions.length > 0) return;
    throw unsupported(
      "model",
      `is served only ${where()}, and the gateway's ${ofAccount ? "capacity.toml" : "AWS_REGIONS"} has no such region`,
    );
  };
  if (model.region && ofAccount)
    keep(
      (region) => ofAccount.includes(region),
      () => `in ${model.region}`,
    );
  const offered = !model.region && (isOnMantle ? model.params.available_regions : taskOf(files.tasks, model)?.regions);
  if (offered)
    keep(
      (region) => offered.includes(region),
      () => `in ${offered.join(", ")}`,
    );
  const ofArn = !model.region && regionOfArn(model.callId);
  if (ofArn)
    keep(
      (region) => region === ofArn,
      () => `in ${ofArn}`,
    );
  // AWS lets a few regions call a neighbour's profiles, and then lists those there.
  const mayCall = (region: string, prefix: string): boolean =>
    canCall(files.regions, region, prefix) || (region === home && model.isHomeProfile === true);
  if (geography && !model.region)
    keep(
      (region) => mayCall(region, geography),
      () => `from regions of ${geography} (the prefix that was named, or else that of AWS_REGION)`,
    );
  if (isHomeBound(model, files)) {
    regions = regions.filter((region) => isNearHome(region, { settings, files }));
    if (regions.length === 0)
      throw unsupported("model", `is served, among the gateway's regions, only ${awayFromHome(home)}`);
  }
  if (confinedTo)
    keep(
      (region) => mayCall(region, confinedTo),
      () => `within ${confinedTo} for this request`,
    );
  return regions;
}
