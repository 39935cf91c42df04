import { Type } from "@sinclair/typebox";
import type { Settings } from "../../config/settings.ts";
import { CACHE_MISS_CAUSES, type CacheMissCause } from "../../core/cache-miss.ts";
import { isoTime } from "../../core/clock.ts";
import { badRequest } from "../../core/errors.ts";
import { mapInSlices, nextSlice, slicesOf } from "../../core/slices.ts";
import { roundUsd } from "../../models/prices.ts";
import { addCounts, type Counts, type Labels, type UsageRow } from "../../stores/team-store.ts";
import { isUser } from "../actor.ts";
import { PERSON_PREFIX } from "../callers.ts";
import type { Directory } from "../directory.ts";
import { noCounts, WIDTHS } from "../ledger.ts";
import { readScope, type Scope, type UsageQuery } from "./usage-query.ts";

export type Cell = string | number | boolean | null;
export type Misses = Partial<Record<CacheMissCause, { requests: number; lost_usd: number }>>;
export interface ReportRow {
  [column: string]: Cell | Misses;
  cache_miss_causes: Misses;
}

type Counted =
  | "requests"
  | "errors"
  | "unpriced_requests"
  | "estimated_requests"
  | "streams"
  | `${"input" | "cache_read" | "cache_write_5m" | "cache_write_1h" | "output"}_tokens`
  | "cache_misses"
  | "cache_miss_usd";
type MaybeUnknown = "cost_usd" | "cache_savings_usd" | "mean_duration_ms" | "mean_first_token_ms";
export type Figures = Record<Counted, number> & Record<MaybeUnknown, number | null> & { cache_miss_causes: Misses };

export interface Report {
  from: string;
  to: string;
  scope: Scope;
  /** The columns that say what a row sums, and those that hold its figures. */
  labels: string[];
  figures: string[];
  data: ReportRow[];
}

const MAX_ROWS = 100_000;

const Row = Type.Unsafe<ReportRow>(Type.Object({}, { additionalProperties: true }));
export const ReportSchema = Type.Object(
  { from: Type.String(), to: Type.String(), data: Type.Array(Row) },
  { description: "A row for each group, with its labels and figures. As CSV, only the rows" },
);

/** A row of the ledger, under one of its tags. */
export interface Source extends Labels {
  time: string;
  key: string;
  model: string;
  tag?: string;
}

/**
 * Visits the rows that match, a slice at a time, so that a long report does not hold up streams. With `owner`, it has
 * only what that person is proved to have spent. By tag, a row is visited for each of its tags, and then `isRepeat`.
 */
export async function readLedger(
  directory: Directory,
  { groups, resolution, from, to }: Scope,
  query: UsageQuery,
  owner: string | undefined,
  visit: (source: Source, counts: Counts, isRepeat: boolean) => void,
): Promise<void> {
  await directory.refresh();
  const team = query.team && (directory.teamNamed(query.team)?.id ?? query.team);
  const matches = (source: Source): boolean =>
    (owner === undefined || (source.user === owner && !source.claimed)) &&
    (!query.key || source.key === query.key) &&
    (!query.model || source.model === query.model) &&
    (!team || source.team === team) &&
    (!query.user || isUser(source.user, query.user)) &&
    (!query.tag || source.tags?.split(",").includes(query.tag) === true);
  const take = ({ key, model, labels, counts }: UsageRow, time: string): void => {
    const source: Source = Object.assign(labels ? JSON.parse(labels) : {}, { time, key, model });
    if (!matches(source)) return;
    const tags = groups.has("tag") && !query.tag && source.tags ? source.tags.split(",") : [query.tag];
    for (const [at, tag] of tags.entries()) {
      source.tag = tag;
      visit(source, counts, at > 0);
    }
  };
  const width = WIDTHS[resolution];
  for (let start = from; start < to; start += width) {
    await nextSlice();
    const time = isoTime(start);
    for await (const slice of slicesOf(await directory.store.usageIn({ width, start })))
      for (const row of slice) take(row, time);
  }
}

export async function usageReport(
  directory: Directory,
  settings: Settings,
  query: UsageQuery,
  owner?: string,
): Promise<Report> {
  const scope = readScope(query, settings);
  const columns = columnsOf(scope, directory);
  const sums = new Map<string, Sum>();
  await readLedger(directory, scope, query, owner, (source, counts) => addToGroup(sums, columns, source, counts));
  return {
    from: isoTime(scope.from),
    to: isoTime(scope.to),
    scope,
    labels: columns.map(([name]) => name),
    figures: Object.keys(figuresOf(noCounts())).filter((name) => name !== "cache_miss_causes"),
    data: await mapInSlices([...sums.values()], ({ labels, counts }) => ({ ...labels, ...figuresOf(counts) })),
  };
}

export type Column = [name: string, read: (source: Source) => Cell];

export interface Sum {
  labels: Record<string, Cell>;
  counts: Counts;
  /** For a chart: the cost in each bucket of time. */
  costs?: number[];
}

export function labelsOf(columns: Column[], source: Source): Sum["labels"] {
  return Object.fromEntries(columns.map(([name, read]) => [name, read(source)]));
}

/** Adds a row to the sum of those that read the same in `columns`, and returns that sum. */
export function addToGroup(sums: Map<string, Sum>, columns: Column[], source: Source, counts: Counts): Sum {
  const id = columns.map(([, read]) => read(source)).join("\n");
  const sum = sums.getOrInsertComputed(id, () => ({ labels: labelsOf(columns, source), counts: noCounts() }));
  if (sums.size > MAX_ROWS) throw badRequest("group_by", `gives over ${MAX_ROWS} rows; ask for a shorter time`);
  addCounts(sum.counts, counts);
  return sum;
}

export function columnsOf({ groups, resolution }: Scope, { keys, teams }: Directory): Column[] {
  const keyName = ({ key, user }: Source): Cell =>
    keys.get(key)?.name ?? ((key.startsWith(PERSON_PREFIX) && user) || key);
  const all: [group: string, ...Column][] = [
    ["month", "month", ({ time }) => time.slice(0, 7)],
    resolution === "day" ? ["day", "day", ({ time }) => time.slice(0, 10)] : [resolution, "time", ({ time }) => time],
    ["team", "team_id", ({ team }) => team ?? null],
    ["team", "team_name", ({ team }) => (team ? (teams.get(team)?.name ?? team) : null)],
    ["user", "user", ({ user }) => user ?? null],
    ["user", "user_claimed", ({ claimed }) => claimed ?? false],
    ["key", "key_id", ({ key }) => key],
    ["key", "key_name", keyName],
    ["tag", "tag", ({ tag }) => tag || null],
    ["model", "model", ({ model }) => model],
  ];
  return all.filter(([group]) => groups.has(group)).map(([, ...column]) => column);
}

export function figuresOf(counts: Counts): Figures {
  const { requests, errors, unpriced_requests, streams } = counts;
  const isUnknown = unpriced_requests > 0 && counts.cost_usd === 0;
  const mean = (sum: number, count: number): number | null => (count > 0 ? Math.round((sum / count) * 10) / 10 : null);
  const causes = missesOf(counts);
  const misses = Object.values(causes);
  return {
    requests,
    errors,
    unpriced_requests,
    input_tokens: counts.input_tokens,
    cache_read_tokens: counts.cache_read_tokens,
    cache_write_5m_tokens: counts.cache_write_5m_tokens,
    cache_write_1h_tokens: counts.cache_write_1h_tokens,
    output_tokens: counts.output_tokens,
    cost_usd: isUnknown ? null : roundUsd(counts.cost_usd),
    cache_savings_usd: isUnknown ? null : roundUsd(counts.cache_savings_usd),
    streams,
    mean_duration_ms: mean(counts.duration_ms, requests - errors),
    mean_first_token_ms: mean(counts.first_token_ms, streams),
    estimated_requests: counts.estimated_requests ?? 0,
    cache_misses: misses.reduce((sum, miss) => sum + miss.requests, 0),
    cache_miss_usd: roundUsd(misses.reduce((sum, miss) => sum + miss.lost_usd, 0)),
    cache_miss_causes: causes,
  };
}

function missesOf(counts: Counts): Misses {
  const misses: Misses = {};
  for (const cause of CACHE_MISS_CAUSES) {
    const requests = counts[`${cause}_misses`];
    if (requests) misses[cause] = { requests, lost_usd: roundUsd(counts[`${cause}_miss_usd`] ?? 0) };
  }
  return misses;
}
