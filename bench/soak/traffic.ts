import type { Fault, Script } from "../../src/simulator/index.ts";
import type { Prompt } from "../clients/client.ts";
import { embeddingsJob } from "../workloads/embeddings.ts";
import { type Job, jobOf, type Workload } from "../workloads/job.ts";
import { LANES } from "../workloads/lanes.ts";
import { agentPrompt, oneLine } from "../workloads/prompts.ts";
import { words } from "../workloads/prose.ts";
import { argumentDeltas } from "../workloads/workloads.ts";

export const FAULT_SHARE = 0.05;
const LEAVING_SHARE = 0.05;
const HISTORY = agentPrompt(5);

export interface Visit {
  job: Job;
  /** The status of a stream says nothing of how it ended. */
  claimsSuccess(reply: string): boolean;
  leavesAfterMs?: number;
}

/** A number in [0, 1) that depends on nothing but its arguments, so that a run's traffic repeats. */
const roll = (what: string, ticket: number): number => Bun.hash.xxHash32(what, ticket) / 2 ** 32;

const oneOf = <Item>(items: Item[], share: number): Item => items[Math.floor(share * items.length)] as Item;

export const ticketIn = (request: string): number => Number(/ticket (\d+)/.exec(request)?.[1]);

/** Each reply is made from its ticket, so one that reaches the wrong client is noticed. */
export function visitOf(ticket: number): Visit {
  const text = `ticket ${ticket}`;
  const leavesAfterMs = roll("leaves", ticket) < LEAVING_SHARE ? roll("when", ticket) * 100 : undefined;
  const lane = oneOf([...Object.values(LANES), undefined], roll("lane", ticket));
  if (!lane) return { job: embeddingsJob([text, `${text} again`]), claimsSuccess: () => true, leavesAfterMs };

  const stream = roll("stream", ticket) < 0.7;
  const isAgent = lane !== LANES.completions && roll("agent", ticket) < 0.2;
  const base = isAgent ? HISTORY : { ...oneLine(stream), turns: [] };
  const prompt: Prompt = { ...base, turns: [...base.turns, { role: "user", text }], stream };
  const deltas = words(1 + Math.floor(roll("length", ticket) * 40), text);
  const reply: Workload["reply"] = isAgent ? { toolArguments: argumentDeltas(deltas) } : { text: deltas };
  const job = jobOf({ prompt, reply, clients: 1, unit: "request" }, lane);
  return {
    job: { ...job, script: { ...job.script, paceMs: oneOf([0, 5, 20], roll("pace", ticket)) } },
    claimsSuccess: (body) => lane.client.read(body, stream).complete,
    leavesAfterMs,
  };
}

const ERRORS = ["ThrottlingException", "ServiceUnavailableException", "InternalServerException"];
const ANY_FORMAT: Fault["kind"][] = ["exception", "truncate", "reset", "hang"];
/** Mantle's SSE has no checksum or length to damage. */
const FRAMES_ONLY: Fault["kind"][] = ["bad-crc", "absurd-length"];

/** What goes wrong with the upstream's nth call, if anything. */
export function faultOf(call: number, isMantle: boolean): Script | undefined {
  if (roll("fault", call) >= FAULT_SHARE) return undefined;
  const afterFrames = Math.floor(roll("frames", call) * 12);
  const faults = [...ANY_FORMAT, ...(isMantle ? [] : FRAMES_ONLY)].map(
    (kind): Script => ({ fault: { kind, afterFrames } }),
  );
  return oneOf([...faults, ...ERRORS.map((type) => ({ error: { type } }))], roll("kind", call));
}
