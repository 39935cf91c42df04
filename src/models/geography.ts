import type { ConfigFiles } from "../config/config.ts";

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

export function canCall(file: RegionsFile, region: string, prefix: string): boolean {
  return file.geography?.some((one) => one.prefix === prefix && covers(one, region)) ?? true;
}
