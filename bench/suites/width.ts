import { atMost, type Row, type Table } from "../report/table.ts";
import { type Contender, compareCpu, recordJob } from "../rig/compare.ts";
import { median, medianRatio } from "../rig/statistics.ts";
import { startGateway, startRelay } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { embeddingsJob } from "../workloads/embeddings.ts";
import { type Job, jobOf } from "../workloads/job.ts";
import { LANES, type Lane } from "../workloads/lanes.ts";
import { agentPrompt } from "../workloads/prompts.ts";
import { chineseProse, chineseWords, prose, words } from "../workloads/prose.ts";
import { agent, burst, images } from "../workloads/workloads.ts";
import { BRISK, chosen, gatewayOptions, type Options, timingOf } from "./suite.ts";

/** Ten times the work may cost a little over ten times, since it no longer fits the processor's caches. */
const LINEAR = 13;

interface Pair {
  labels: [usual: string, wide: string];
  limit?: number;
  /** One call a request, so a relay can show how much of the growth comes from moving the bytes. */
  relayed?: boolean;
  job(wide: boolean, lane: Lane): Job;
}

/** One text throughout, since a replayed batch holds the vectors of the recorded one. */
const batch = (wide: boolean): string[] => Array(wide ? 2000 : 200).fill(prose(60, "passage"));

const PAIRS = {
  history: {
    labels: ["200 KB", "2 MB"],
    limit: LINEAR,
    relayed: true,
    job: (wide, lane) => jobOf({ ...agent(agentPrompt(wide ? 470 : 40)), clients: 2 }, lane),
  },
  images: {
    labels: ["1.5 MB", "15 MB"],
    limit: LINEAR,
    relayed: true,
    job: (wide, lane) => jobOf(images(wide ? 15 : 1.5), lane),
  },
  deltas: {
    labels: ["10,000", "100,000"],
    limit: LINEAR,
    relayed: true,
    job: (wide, lane) => jobOf({ ...burst({ text: words(wide ? 100_000 : 10_000) }), clients: 2 }, lane),
  },
  embeddings: { labels: ["200 inputs", "2,000 inputs"], limit: LINEAR, job: (wide) => embeddingsJob(batch(wide)) },
  "embeddings-float": {
    labels: ["200 inputs", "2,000 inputs"],
    limit: LINEAR,
    job: (wide) => embeddingsJob(batch(wide), "float"),
  },
  "chinese-burst": {
    labels: ["English", "Chinese"],
    job: (wide, lane) => jobOf(burst({ text: (wide ? chineseWords : words)(500) }), lane),
  },
  "chinese-agent": {
    labels: ["English", "Chinese"],
    job: (wide, lane) => jobOf(agent(agentPrompt(40, wide ? chineseProse : prose)), lane),
  },
} satisfies Record<string, Pair>;
type Name = keyof typeof PAIRS;

async function measure(name: Name, upstream: Upstream, options: Options): Promise<Row> {
  await using target = await startGateway(upstream.env, gatewayOptions(options, name));
  const { labels, limit, relayed, job }: Pair = PAIRS[name];
  await using relay = relayed ? await startRelay(upstream.url) : undefined;
  const contenders: Contender[] = [];
  for (const wide of [false, true]) {
    contenders.push({ target, job: await recordJob(upstream, target, job(wide, LANES[options.lane])) });
  }
  if (relay) contenders.push(...contenders.map(({ job }) => ({ target: relay, job })));
  const costs = await compareCpu(upstream, contenders, timingOf(options, BRISK));
  const [usual = [], wide = [], usualRelayed = [], wideRelayed = []] = costs;
  const ratio = medianRatio(wide, usual);
  return {
    workload: name,
    usual: labels[0],
    "usual µs": median(usual),
    wide: labels[1],
    "wide µs": median(wide),
    "wide ÷ usual": ratio,
    target: limit && atMost(ratio, limit),
    "the relay's": relay && medianRatio(wideRelayed, usualRelayed),
  };
}

export async function width(options: Options): Promise<Table[]> {
  await using upstream = new Upstream();
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(PAIRS) as Name[], options)) rows.push(await measure(name, upstream, options));
  const note = `The gateway's CPU time for one request at ten times the size, or in Chinese, on the ${options.lane} lane.`;
  return [{ title: "Width", note, rows }];
}
