import { atLeast, atMost, type Row, type Table } from "../report/table.ts";
import { recordJob } from "../rig/compare.ts";
import { call, checker, closedLoop, post } from "../rig/load.ts";
import { startGateway } from "../rig/targets.ts";
import { Upstream } from "../rig/upstream.ts";
import { procField, residentMegabytes } from "../rig/usage.ts";
import { jobOf } from "../workloads/job.ts";
import { LANES } from "../workloads/lanes.ts";
import { agentPrompt, oneLine } from "../workloads/prompts.ts";
import { agent } from "../workloads/workloads.ts";
import { chosen, gatewayOptions, type Options } from "./suite.ts";

const WANTED = 10_000;
const MAX_KB_EACH = 50;
const SPARE_DESCRIPTORS = 100;
const OPENED_AT_ONCE = 16;
const FRAMES_BEFORE_HOLD = 10;
const PROMPTS = { small: () => oneLine(true), agent: () => agentPrompt(40) };

async function measure(name: keyof typeof PROMPTS, count: number, options: Options): Promise<Row> {
  await using upstream = new Upstream();
  await using gateway = await startGateway(upstream.env, gatewayOptions(options, `streams-${name}`));
  const job = await recordJob(upstream, gateway, jobOf(agent(PROMPTS[name]()), LANES[options.lane]));
  const check = checker(gateway, job, job.takes);
  const settledMegabytes = (): Promise<number> =>
    Bun.sleep(options.short ? 200 : 3000).then(() => residentMegabytes(gateway.pid));
  upstream.play(job.takes);
  await closedLoop(OPENED_AT_ONCE, 0.3, () => call(gateway, job, check));
  const before = await settledMegabytes();

  const release = Promise.withResolvers<void>();
  let held = 0;
  upstream.play(job.takes, async (frames, send) => {
    send(Buffer.concat(frames.slice(0, FRAMES_BEFORE_HOLD)));
    held++;
    await release.promise;
    send(Buffer.concat(frames.slice(FRAMES_BEFORE_HOLD)));
  });
  const responses: Response[] = [];
  while (responses.length < count) {
    const opening = Array.from({ length: Math.min(OPENED_AT_ONCE, count - responses.length) }, () =>
      post(gateway, job),
    );
    responses.push(...(await Promise.all(opening)));
  }
  const holding = await settledMegabytes();
  release.resolve();
  for (const response of responses) check(response.status, Buffer.from(await response.arrayBuffer()));

  const each = ((holding - before) * 1024) / held;
  return {
    request: name,
    "streams held": held,
    "MB before": before,
    "MB holding": holding,
    "KB each": each,
    // With few streams, the heap's own slack outweighs them.
    ...(!options.short && { "target count": atLeast(held, WANTED), "target KB": atMost(each, MAX_KB_EACH) }),
  };
}

export async function streams(options: Options): Promise<Table[]> {
  const descriptors = Number(procField(process.pid, "limits", "Max open files"));
  const fit = Math.floor((descriptors - SPARE_DESCRIPTORS) / 2);
  const count = Math.min(options.short ? 400 : WANTED, fit);
  const rows: Row[] = [];
  for (const name of chosen(["small", "agent"], options)) rows.push(await measure(name, count, options));
  const limit = ` This machine allows a process ${descriptors} descriptors and a stream takes two, so ${fit} fit.`;
  const note = `Resident memory with every stream held in mid-reply; then each must end right.${fit < WANTED ? limit : ""}`;
  return [{ title: "Open streams", note, rows }];
}
