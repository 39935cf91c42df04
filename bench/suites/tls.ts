import { join } from "node:path";
import { $ } from "bun";
import type { Row, Table } from "../report/table.ts";
import { compareCpu, recordJob } from "../rig/compare.ts";
import { scratchDirectory } from "../rig/process.ts";
import { median, medianRatio } from "../rig/statistics.ts";
import { startGateway, startRelay } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { jobOf, type Workload } from "../workloads/job.ts";
import { LANES } from "../workloads/lanes.ts";
import { WORKLOADS } from "../workloads/workloads.ts";
import { BRISK, chosen, gatewayOptions, type Options, timingOf } from "./suite.ts";

const CASES = {
  small: WORKLOADS.small,
  agent: WORKLOADS.agent,
  /** 200 streams that all end before the next 200 begin, so the pool must keep them idle. */
  waves: () => ({ ...WORKLOADS.paced(20), unit: "stream" }),
} satisfies Record<string, () => Workload>;
type Name = keyof typeof CASES;

async function selfSigned(): Promise<{ cert: string; key: string }> {
  const directory = scratchDirectory();
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"];
  await $`openssl req -x509 -newkey rsa:2048 -nodes -days 1 ${subject} -keyout ${key} -out ${cert}`.quiet();
  return { cert, key };
}

async function measure(name: Name, upstream: Upstream, trust: Record<string, string>, options: Options): Promise<Row> {
  await using relay = await startRelay(upstream.url, trust);
  await using gateway = await startGateway({ ...upstream.env, ...trust }, gatewayOptions(options, `tls-${name}`));
  const job = await recordJob(upstream, gateway, jobOf(CASES[name](), LANES[options.lane]));
  const contenders = [relay, gateway].map((target) => ({ target, job }));
  upstream.signedOverTls.length = 0;
  const [floor = [], ours = []] = await compareCpu(upstream, contenders, timingOf(options, BRISK));
  return {
    workload: name,
    "relay µs": median(floor),
    "gateway µs": median(ours),
    "gateway ÷ relay": medianRatio(ours, floor),
    clients: job.clients,
    "gateway's calls": upstream.signedOverTls.length,
    "its connections": new Set(upstream.signedOverTls).size,
  };
}

export async function tls(options: Options): Promise<Table[]> {
  const { cert, key } = await selfSigned();
  await using upstream = new Upstream({ tls: { cert: Bun.file(cert), key: Bun.file(key) } });
  const rows: Row[] = [];
  for (const name of chosen(Object.keys(CASES) as Name[], options)) {
    rows.push(await measure(name, upstream, { NODE_EXTRA_CA_CERTS: cert }, options));
  }
  const note = "CPU time for one request over HTTPS. Each connection is a handshake; one for each client is enough.";
  return [{ title: "TLS upstream", note, rows }];
}
