import { Type } from "@sinclair/typebox";
import type { Settings } from "../../config/settings.ts";
import { isoTime } from "../../core/clock.ts";
import { mapInSlices } from "../../core/slices.ts";
import { roundUsd } from "../../models/prices.ts";
import { addCounts, type Counts } from "../../stores/team-store.ts";
import type { Directory } from "../directory.ts";
import { noCounts, WIDTHS } from "../ledger.ts";
import { readScope, SUBJECTS, type UsageQuery } from "./usage-query.ts";
import {
  addToGroup,
  type Column,
  columnsOf,
  type Figures,
  figuresOf,
  labelsOf,
  readLedger,
  type Sum,
} from "./usage-report.ts";

/** As many as a chart can tell apart. */
const LEADERS = 6;

export interface Group extends Figures {
  team_id?: string | null;
  team_name?: string | null;
  user?: string | null;
  user_claimed?: boolean;
  key_id?: string;
  key_name?: string;
  tag?: string | null;
  model?: string;
  /** For the first few groups: the cost in each of `times`. */
  costs?: number[];
}

export interface Summary {
  from: string;
  to: string;
  /** Each request counts once here, whatever its tags. */
  total: Figures;
  /** Every bucket, the empty ones too. */
  times: (Figures & { time: string })[];
  /** The costliest first. */
  groups: Group[];
  /** Of the team and the key that the query names by id, if they have any usage. */
  names: { team?: string; key?: string };
}

export const SummarySchema = Type.Unsafe<Summary>(
  Type.Object({}, { additionalProperties: true, description: "The total, each bucket of time, and each group" }),
);

/**
 * Sums by time and by subject in one reading of the ledger. A report of the two together would have their product as its
 * rows: 150,000 for a month of 5,000 keys.
 */
export async function usageSummary(
  directory: Directory,
  settings: Settings,
  query: UsageQuery,
  owner?: string,
): Promise<Summary> {
  const scope = readScope({ group_by: ["day"], ...query }, settings);
  const timeOf = (time: string): string => (scope.groups.has("month") ? `${time.slice(0, 7)}-01T00:00:00.000Z` : time);
  const buckets = new Map<string, { at: number; counts: Counts }>();
  for (let start = scope.from; start < scope.to; start += WIDTHS[scope.resolution])
    buckets.getOrInsertComputed(timeOf(isoTime(start)), () => ({ at: buckets.size, counts: noCounts() }));
  const columnsFor = (groups: string[]): Column[] => columnsOf({ ...scope, groups: new Set(groups) }, directory);
  const columns = columnsFor(SUBJECTS.filter((subject) => scope.groups.has(subject)));
  const sums = new Map<string, Sum>();
  let first: Partial<Group> | undefined;

  await readLedger(directory, scope, query, owner, (source, counts, isRepeat) => {
    first ??= labelsOf(columnsFor(["team", "key"]), source);
    const bucket = buckets.get(timeOf(source.time)) as { at: number; counts: Counts };
    if (!isRepeat) addCounts(bucket.counts, counts);
    if (columns.length === 0) return;
    const sum = addToGroup(sums, columns, source, counts);
    sum.costs ??= [];
    sum.costs[bucket.at] = (sum.costs[bucket.at] ?? 0) + counts.cost_usd;
  });

  const times = [...buckets].map(([time, { counts }]) => ({ time, ...figuresOf(counts) }));
  const ranked = [...sums.values()].sort((a, b) => b.counts.cost_usd - a.counts.cost_usd);
  return {
    from: isoTime(scope.from),
    to: isoTime(scope.to),
    total: figuresOf(buckets.values().reduce((sum, { counts }) => addCounts(sum, counts), noCounts())),
    times,
    groups: await mapInSlices(ranked, ({ labels, counts, costs }, rank) => ({
      ...labels,
      ...figuresOf(counts),
      costs: rank < LEADERS ? times.map((_, at) => roundUsd(costs?.[at] ?? 0)) : undefined,
    })),
    names: { team: (query.team && first?.team_name) || undefined, key: query.key && first?.key_name },
  };
}
