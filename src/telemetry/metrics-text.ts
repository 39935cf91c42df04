import { BUCKETS, type Histogram, type Tallies, type Tally } from "./metrics-tally.ts";

/** The state of one process, or the sum over several. */
export interface Vitals {
  openRequests: number;
  openStreams: number;
  residentBytes: number;
  cpuMicroseconds: number;
}

export interface Reading {
  tallies: Tallies;
  vitals: Vitals;
  workers?: { running: number; restarts: number };
}

/** An undefined value leaves the sample out. */
type Sample = [value: number | undefined, labels?: string, suffix?: string];
type Family<Source> = [name: string, type: string, help: string, samples: (source: Source) => Sample[]];

const PER_MODEL: Family<Tally>[] = [
  ["requests_total", "counter", "Requests that have ended.", (tally) => by("status", tally.byStatus)],
  ["errors_total", "counter", "Requests that ended in an error.", (tally) => by("code", tally.byErrorCode)],
  ["retries_total", "counter", "Calls to Bedrock that repeated a failed one.", (tally) => [[tally.retries]]],
  ["request_duration_seconds", "histogram", "From arrival to the last byte.", (tally) => buckets(tally.duration)],
  ["time_to_first_token_seconds", "histogram", "From arrival to first output.", (tally) => buckets(tally.firstOutput)],
  ["tokens_total", "counter", "Billed tokens. The kinds do not overlap.", (tally) => by("kind", tally.tokens)],
  ["cache_hit_ratio", "gauge", "Share of prompt tokens read from the cache, since the start.", cacheHitRatio],
  ["cost_usd_total", "counter", "Cost of the requests whose price is known.", ({ cost }) => [[cost?.usd]]],
  ["cost_without_cache_usd_total", "counter", "That cost with no caching.", ({ cost }) => [[cost?.withoutCacheUsd]]],
  ["unpriced_requests_total", "counter", "Billed requests whose price is unknown.", (tally) => [[tally.unpriced]]],
];

const OVERALL: Family<Reading>[] = [
  ["open_requests", "gauge", "Requests in flight.", ({ vitals }) => [[vitals.openRequests]]],
  ["open_streams", "gauge", "Streamed requests in flight.", ({ vitals }) => [[vitals.openStreams]]],
  ["resident_memory_bytes", "gauge", "Memory of the serving processes.", ({ vitals }) => [[vitals.residentBytes]]],
  ["cpu_seconds_total", "counter", "CPU of the serving processes.", ({ vitals }) => [[vitals.cpuMicroseconds / 1e6]]],
  ["workers", "gauge", "Workers that are serving.", ({ workers }) => [[workers?.running]]],
  ["worker_restarts_total", "counter", "Workers started in place of another.", ({ workers }) => [[workers?.restarts]]],
];

/** Prometheus's text format. */
export function exposition(reading: Reading): string {
  // Model ids hold no control characters, so JSON's escapes are the format's own.
  const tallies = [...reading.tallies].flatMap(([model, byApi]) =>
    [...byApi].map(([api, tally]): [string, Tally] => [`api="${api}",model=${JSON.stringify(model)}`, tally]),
  );
  return [
    ...PER_MODEL.map((family) => familyText(family, tallies)),
    ...OVERALL.map((family) => familyText(family, [["", reading]])),
  ].join("");
}

function familyText<Source>([shortName, type, help, samples]: Family<Source>, sources: [string, Source][]): string {
  const name = `bedrock_gateway_${shortName}`;
  let text = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
  for (const [shared, source] of sources) {
    for (const [value, own, suffix = ""] of samples(source)) {
      const labels = own ? `${shared},${own}` : shared;
      if (value !== undefined) text += `${name}${suffix}${labels && `{${labels}}`} ${value}\n`;
    }
  }
  return text;
}

function by(label: string, counts: Record<string, number>): Sample[] {
  return Object.entries(counts).map(([key, count]) => [count, `${label}="${key}"`]);
}

function buckets({ counts, sum }: Histogram): Sample[] {
  let total = 0;
  const samples = counts.map((count, at): Sample => {
    total += count;
    return [total, `le="${BUCKETS[at] ?? "+Inf"}"`, "_bucket"];
  });
  return total === 0 ? [] : [...samples, [sum, "", "_sum"], [total, "", "_count"]];
}

function cacheHitRatio({ tokens }: Tally): Sample[] {
  const prompt = tokens.input + tokens.cache_read + tokens.cache_write_5m + tokens.cache_write_1h;
  return prompt === 0 ? [] : [[tokens.cache_read / prompt]];
}
