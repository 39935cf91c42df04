import { atLeast, atMost, type Row, type Table } from "../report/table.ts";
import { compareCpu, recordJob, type Timing } from "../rig/compare.ts";
import { startPortkey } from "../rig/portkey.ts";
import { median, medianRatio } from "../rig/statistics.ts";
import { headersFor, startGateway, startRelay, type Target } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { jobOf } from "../workloads/job.ts";
import { LANES, type LaneName } from "../workloads/lanes.ts";
import { WORKLOADS } from "../workloads/workloads.ts";
import { chosen, gatewayOptions, type Options, THOROUGH, timingOf } from "./suite.ts";

interface Case {
  workload: keyof typeof WORKLOADS;
  /** In place of the run's own. */
  lane?: LaneName;
  /** Over the relay's CPU. */
  target?: number;
  goal?: number;
  portkeyOverUs?: number;
}

/** Code that runs once for a request is optimised after some ten thousand, and until then the compiler takes a tenth. */
const LONG_WARM_UP: Timing = { ...THOROUGH, warmUpSecs: 15 };

const LONG_AGENT = { workload: "long-agent", target: 5, goal: 3, portkeyOverUs: 7 } as const;

const CASES = {
  small: { workload: "small", target: 2.5, goal: 1.5 },
  burst: { workload: "burst", target: 2.3, goal: 1.3, portkeyOverUs: 8 },
  paced: { workload: "paced", target: 1.4, goal: 1.1 },
  agent: { workload: "agent", target: 5, goal: 3, portkeyOverUs: 4 },
  "long-agent": LONG_AGENT,
  "long-agent-responses": { ...LONG_AGENT, lane: "responses" },
  "long-agent-messages": { ...LONG_AGENT, lane: "messages-invoke" },
  "long-agent-go": { workload: "long-agent-go", target: 5.5, goal: 3.3 },
  "long-agent-python": { workload: "long-agent-python", target: 5.5, goal: 3.3 },
  "first-turns": { workload: "first-turns" },
} satisfies Record<string, Case>;
type Name = keyof typeof CASES;

function givenPeer({ peer, peerPid }: Options): Target | undefined {
  return peer && peerPid
    ? { name: "peer", url: peer, pid: peerPid, headers: headersFor(process.env.PEER_KEY ?? "none") }
    : undefined;
}

async function measure(name: Name, upstream: Upstream, options: Options): Promise<Row> {
  const { workload: kind, lane, target, goal, portkeyOverUs }: Case = CASES[name];
  await using relay = await startRelay(upstream.url);
  await using gateway = await startGateway(upstream.env, gatewayOptions(options, name));
  await using portkey = options.portkey && !lane ? await startPortkey(upstream) : undefined;
  await using parsing = await startRelay(upstream.url, { REPARSE: "1" });
  // A peer is compared on the lane that the run names, since it may serve no other.
  const peer = lane ? undefined : (portkey ?? givenPeer(options));
  const workload = name === "paced" && options.short ? WORKLOADS.paced(15) : WORKLOADS[kind]();
  const job = await recordJob(upstream, gateway, jobOf(workload, LANES[lane ?? options.lane]));
  const contenders = [relay, gateway, peer, parsing]
    .filter((target) => target !== undefined)
    .map((target) => ({ target, job }));
  const results = await compareCpu(upstream, contenders, timingOf(options, workload.stages ? LONG_WARM_UP : THOROUGH));
  const [floor = [], ours = [], theirs = []] = results;
  const [ratio, lead] = [medianRatio(ours, floor), medianRatio(theirs, ours)];
  return {
    workload: name,
    unit: job.unit,
    "relay µs": median(floor),
    "gateway µs": median(ours),
    "gateway ÷ relay": ratio,
    ...(target && goal && { target: atMost(ratio, target), goal: atMost(ratio, goal) }),
    "parsing relay ÷ relay": medianRatio(results.at(-1) ?? [], floor),
    ...(peer && { [`${peer.name} µs`]: median(theirs), [`${peer.name} ÷ gateway`]: lead }),
    ...(portkey && portkeyOverUs && { "target lead": atLeast(lead, portkeyOverUs) }),
  };
}

export async function cpu(options: Options): Promise<Table[]> {
  await using upstream = new Upstream({ port: options.upstreamPort });
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(CASES) as Name[], options)) rows.push(await measure(name, upstream, options));
  const note = `CPU time of the server process for one unit of work, on the ${options.lane} lane unless the row names an API. The parsing relay also parses, serialises and hashes the request, and passes the reply through JavaScript.`;
  return [{ title: "CPU", note, rows }];
}
