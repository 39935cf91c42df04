import { brokenReply } from "../../aws/errors.ts";
import type { SearchResult } from "../../conversation/web.ts";
import type { Target } from "../../core/exchange.ts";
import { isObject } from "../../json/json.ts";
import { JsonBody } from "../../json/json-body.ts";
import { sliceWhole } from "../../json/strings.ts";
import { isWithin, type SearchOptions, type Site } from "./options.ts";
import { type Route, sideCall } from "./side-call.ts";

const PATH = "/web-search/web-search.v1/invoke";
const MOST_RESULTS = 25;
const MAX_TITLE_CHARS = 300;
const MAX_URL_CHARS = 2048;
const MAX_DATE_CHARS = 40;

/** One call of AgentCore's InvokeWebSearch. */
export async function searchWeb(
  route: Route,
  targets: Target[],
  searchQuery: string,
  options: SearchOptions,
): Promise<SearchResult[]> {
  const { allowed, blocked, country, size } = options;
  const include = hostsOf(allowed);
  const exclude = hostsOf(blocked.filter(({ path }) => !path));
  const body = new JsonBody({
    searchQuery,
    // AgentCore filters by host alone, so paths are applied to as many results as it will give.
    maxResults: [...allowed, ...blocked].some(({ path }) => path) ? MOST_RESULTS : size.results,
    filters: (include ?? exclude) && { domainFilter: { include, exclude } },
    userLocation: country && { country },
  });
  const { results } = await sideCall(route, { service: "agentcore", path: PATH, body }, targets);
  if (!Array.isArray(results)) throw brokenReply("holds no search results");
  return results.flatMap((result) => usable(result, options) ?? []).slice(0, size.results);
}

function hostsOf(sites: Site[]): string[] | undefined {
  return sites.length > 0 ? [...new Set(sites.map(({ host }) => host))] : undefined;
}

/** Clients show a result's URL as a link, so only a web address will do. */
function usable(given: unknown, { allowed, blocked, size }: SearchOptions): SearchResult | undefined {
  if (!isObject(given) || typeof given.url !== "string") return undefined;
  const url = URL.parse(given.url);
  if (!url || !/^https?:$/.test(url.protocol) || url.href.length > MAX_URL_CHARS) return undefined;
  const holdsIt = (site: Site): boolean => isWithin(url, site);
  if (blocked.some(holdsIt) || (allowed.length > 0 && !allowed.some(holdsIt))) return undefined;
  return {
    url: url.href,
    title: clipped(given.title, MAX_TITLE_CHARS) || url.hostname,
    text: clipped(given.text, size.chars),
    published: clipped(given.publishedAt, MAX_DATE_CHARS) || undefined,
  };
}

export function clipped(text: unknown, chars: number): string {
  return typeof text === "string" ? sliceWhole(text, 0, chars).toWellFormed() : "";
}
