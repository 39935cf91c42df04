import { atMost, type Row, type Table } from "../report/table.ts";
import { type Contender, compareCpu, recordJob } from "../rig/compare.ts";
import { median, medianRatio } from "../rig/statistics.ts";
import { startGateway } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { jobOf } from "../workloads/job.ts";
import { LANES, type LaneName } from "../workloads/lanes.ts";
import { WORKLOADS } from "../workloads/workloads.ts";
import { BRISK, chosen, gatewayOptions, type Options, timingOf } from "./suite.ts";

const MAX_OVER_CHAT = 1.3;
const HELD_TO_TARGET: LaneName[] = ["responses", "messages-invoke", "messages-converse"];
const MANTLE: LaneName[] = ["chat-mantle", "responses-mantle", "chat-over-responses"];

/** Completions has no tools or history, and mantle's models hide their reasoning. */
const LANES_BESIDE_CHAT = {
  small: [...HELD_TO_TARGET, ...MANTLE, "completions"],
  burst: [...HELD_TO_TARGET, ...MANTLE, "completions"],
  agent: [...HELD_TO_TARGET, ...MANTLE],
  "tool-deltas": HELD_TO_TARGET,
  "reasoning-deltas": HELD_TO_TARGET,
} satisfies Record<string, LaneName[]>;
type Name = keyof typeof LANES_BESIDE_CHAT;

async function measure(name: Name, upstream: Upstream, options: Options): Promise<Row[]> {
  await using target = await startGateway(upstream.env, gatewayOptions(options, `apis-${name}`));
  const workload = WORKLOADS[name]();
  const lanes: LaneName[] = ["chat", ...LANES_BESIDE_CHAT[name]];
  const contenders: Contender[] = [];
  for (const lane of lanes)
    contenders.push({ target, job: await recordJob(upstream, target, jobOf(workload, LANES[lane])) });
  const costs = await compareCpu(upstream, contenders, timingOf(options, BRISK));
  return lanes.map((lane, at) => {
    const ratio = medianRatio(costs[at] as number[], costs[0] as number[]);
    const verdict = HELD_TO_TARGET.includes(lane) ? atMost(ratio, MAX_OVER_CHAT) : undefined;
    return { workload: name, lane, µs: median(costs[at] as number[]), "÷ chat": ratio, target: verdict };
  });
}

export async function apis(options: Options): Promise<Table[]> {
  await using upstream = new Upstream();
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(LANES_BESIDE_CHAT) as Name[], options)) {
    rows.push(...(await measure(name, upstream, options)));
  }
  return [
    { title: "APIs and lanes", note: "The gateway's CPU time for one request, with the same work on each lane.", rows },
  ];
}
