import { atLeast, atMost, type Row, type Table } from "../report/table.ts";
import { compareCpu, recordJob } from "../rig/compare.ts";
import { startPortkey } from "../rig/portkey.ts";
import { median, medianRatio } from "../rig/statistics.ts";
import { headersFor, startGateway, startRelay, type Target } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { jobOf } from "../workloads/job.ts";
import { LANES } from "../workloads/lanes.ts";
import { WORKLOADS } from "../workloads/workloads.ts";
import { chosen, gatewayOptions, type Options, THOROUGH, timingOf } from "./suite.ts";

const TARGETS = {
  small: { overRelay: 2.5, goal: 1.5, portkeyOverUs: 6 },
  burst: { overRelay: 2.3, goal: 1.3, portkeyOverUs: 8 },
  paced: { overRelay: 1.4, goal: 1.1, portkeyOverUs: 2 },
  agent: { overRelay: 6, goal: 3, portkeyOverUs: 4 },
};
type Name = keyof typeof TARGETS;

function givenPeer({ peer, peerPid }: Options): Target | undefined {
  return peer && peerPid
    ? { name: "peer", url: peer, pid: peerPid, headers: headersFor(process.env.PEER_KEY ?? "none") }
    : undefined;
}

async function measure(name: Name, upstream: Upstream, options: Options): Promise<Row> {
  await using relay = await startRelay(upstream.url);
  await using gateway = await startGateway(upstream.env, gatewayOptions(options, name));
  await using portkey = options.portkey ? await startPortkey(upstream) : undefined;
  await using parsing = await startRelay(upstream.url, { REPARSE: "1" });
  const peer = portkey ?? givenPeer(options);
  const workload = name === "paced" && options.short ? WORKLOADS.paced(15) : WORKLOADS[name]();
  const job = await recordJob(upstream, gateway, jobOf(workload, LANES[options.lane]));
  const contenders = [relay, gateway, peer, parsing]
    .filter((target) => target !== undefined)
    .map((target) => ({ target, job }));
  const results = await compareCpu(upstream, contenders, timingOf(options, THOROUGH));
  const [floor = [], ours = [], theirs = []] = results;
  const { overRelay, goal, portkeyOverUs } = TARGETS[name];
  const [ratio, lead] = [medianRatio(ours, floor), medianRatio(theirs, ours)];
  return {
    workload: name,
    unit: job.unit,
    "relay µs": median(floor),
    "gateway µs": median(ours),
    "gateway ÷ relay": ratio,
    target: atMost(ratio, overRelay),
    goal: atMost(ratio, goal),
    "parsing relay ÷ relay": medianRatio(results.at(-1) ?? [], floor),
    ...(peer && { [`${peer.name} µs`]: median(theirs), [`${peer.name} ÷ gateway`]: lead }),
    ...(portkey && { "target lead": atLeast(lead, portkeyOverUs) }),
  };
}

export async function cpu(options: Options): Promise<Table[]> {
  await using upstream = new Upstream({ port: options.upstreamPort });
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(TARGETS) as Name[], options)) rows.push(await measure(name, upstream, options));
  const note = `CPU time of the server process for one unit of work, on the ${options.lane} lane. The parsing relay also parses, serialises and hashes the request, and passes the reply through JavaScript.`;
  return [{ title: "CPU", note, rows }];
}
