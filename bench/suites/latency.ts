import { plainEvents, textDeltas } from "../recordings/plain-decoder.ts";
import { recordedStreams, recordingsLabel } from "../recordings/recording.ts";
import { atMost, type Row, type Table } from "../report/table.ts";
import { arrivals, type TimedChunk } from "../rig/arrivals.ts";
import { interleave, type Timing } from "../rig/compare.ts";
import { call, checker, closedLoop, openLoop, post } from "../rig/load.ts";
import { median, percentile } from "../rig/statistics.ts";
import { startGateway, startRelay, type Target } from "../rig/targets.ts";
import { every, type Take, Upstream } from "../rig/upstream.ts";
import { type Job, jobOf } from "../workloads/job.ts";
import { LANES } from "../workloads/lanes.ts";
import { burst } from "../workloads/workloads.ts";
import { chosen, gatewayOptions, type Options, timingOf } from "./suite.ts";

const MAX_ADDED_P99_MS = 1;
const COMPILE_SECS = 8;
const TIMING: Timing = { warmUpSecs: 1, rounds: 5, roundSecs: 1.5 };

interface Case {
  perSecond: number;
  paceMs?: number;
  /** The recording with about this many deltas is replayed. */
  deltas: number;
  /** From the times at which a request left and each delta arrived. */
  delays(sentAt: number, times: number[]): number[];
}

const CASES = {
  "first-token": { perSecond: 1000, deltas: 5, delays: (sentAt, [first = Number.NaN]) => [first - sentAt] },
  "between-tokens": {
    perSecond: 100,
    paceMs: 20,
    deltas: 40,
    delays: (_, times) => times.slice(1).map((time, at) => time - (times[at] as number)),
  },
} satisfies Record<string, Case>;
type Name = keyof typeof CASES;

async function nearestTextStream(length: number): Promise<{ take: Take; text: string[] }> {
  const streams = (await recordedStreams("converse-stream"))
    .filter(({ body }) => !/toolUse|reasoningContent|citation/.test(body.toString()))
    .map((take) => ({ take, text: textDeltas(plainEvents(take)) }))
    .filter(({ text }) => text.length > 1);
  const [nearest] = streams.sort((a, b) => Math.abs(a.text.length - length) - Math.abs(b.text.length - length));
  if (!nearest) throw new Error("No recording is a stream of plain text");
  return nearest;
}

function sampler(
  target: Target,
  job: Job,
  take: Take,
  text: string[],
  load: Case,
): (seconds: number) => Promise<number[]> {
  const check = checker(target, job, [take]);
  return async (seconds) => {
    const samples: number[] = [];
    await openLoop(load.perSecond, seconds, async () => {
      const sentAt = performance.now();
      const response = await post(target, job);
      const chunks: TimedChunk[] = [];
      for await (const bytes of response.body ?? []) chunks.push({ bytes, time: performance.now() });
      check(response.status, Buffer.concat(chunks.map(({ bytes }) => bytes)));
      samples.push(...load.delays(sentAt, arrivals(chunks, text)));
    });
    return samples;
  };
}

async function measure(name: Name, upstream: Upstream, options: Options): Promise<Row[]> {
  await using relay = await startRelay(upstream.url);
  await using gateway = await startGateway(upstream.env, gatewayOptions(options, name));
  const targets = [{ ...relay, name: "direct", url: upstream.url }, relay, gateway];
  const load: Case = CASES[name];
  const { take, text } = await nearestTextStream(load.deltas);
  const job = jobOf(burst({ text }), LANES.chat);
  // On one core the optimising compiler delays requests, and at this rate it would be at work for minutes.
  upstream.play([take]);
  for (const target of [relay, gateway]) {
    const check = checker(target, job, [take]);
    await closedLoop(job.clients, options.short ? 0 : COMPILE_SECS, () => call(target, job, check));
  }
  upstream.play([take], load.paceMs ? every(load.paceMs) : undefined);
  const samplers = targets.map((target) => sampler(target, job, take, text, load));
  const timing = timingOf(options, load.paceMs ? { ...TIMING, rounds: 3, roundSecs: 1 } : TIMING);
  const results = await interleave(samplers, timing);
  const at = (target: number, share: number): number =>
    median((results[target] ?? []).map((round) => percentile(round, share)));
  return targets.map((target, index) => {
    const added = at(index, 0.99) - at(0, 0.99);
    return {
      delay: name,
      "requests/s": load.perSecond,
      through: target.name,
      "p50 ms": at(index, 0.5),
      "p99 ms": at(index, 0.99),
      "added p50": at(index, 0.5) - at(0, 0.5),
      "added p99": added,
      target: target === gateway && !load.paceMs ? atMost(added, MAX_ADDED_P99_MS) : undefined,
    };
  });
}

export async function latency(options: Options): Promise<Table[]> {
  await using upstream = new Upstream();
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(CASES) as Name[], options))
    rows.push(...(await measure(name, upstream, options)));
  const note = `Chat streams in an open loop, replaying ${recordingsLabel()}. Between tokens, the upstream waits 20 ms.`;
  return [{ title: "Latency", note, rows }];
}
