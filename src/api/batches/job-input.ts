import { asGatewayError } from "../../core/errors.ts";
import type { Caller, Target } from "../../core/exchange.ts";
import { type JobRecord, jobAccountOf, recording } from "../../inference/job-records.ts";
import type { Model } from "../../models/model.ts";
import { regionsOf } from "../../models/reach.ts";
import type { Place } from "../../stores/files/place.ts";
import { folderOf } from "../../stores/files/vault.ts";
import { type Batch, type Job, type Line, readPart, requestsPart } from "./batch.ts";
import { logNameOf } from "./formats.ts";
import { submit } from "./line.ts";
import type { Work } from "./work.ts";

/** Linked files make a record larger than its line. The lines past these are run by the gateway. */
const MAX_SLICE_CHARS = 32 * 2 ** 20;
const MAX_JOB_CHARS = 2 ** 30;
/** A line with one of these acts on more than its model, or depends on what may have changed by the job's end. */
const NEEDS_GATEWAY = ["tools", "functions", "web_search_options", "previous_response_id", "conversation"];

export const jobFolder = (batch: Batch): string => folderOf(batch).replace("files/", "jobs/");
export const inputName = (slice: number): string => `${slice}.jsonl`;

/** Bedrock needs them in plain text, so they stay no longer than it does. */
export async function removeJobFiles({ vault, batch }: Work): Promise<void> {
  await vault.places.find(({ name }) => name === batch.value.jobBucket)?.removeFolder(jobFolder(batch));
}

/** Bedrock's own have eleven letters and digits. */
export const recordIdOf = ({ number }: Line): string => `${number}`.padStart(11, "0");

/** The caller's rights without its limits, for a request that makes no call. A copy has none of a caller's methods. */
export function unmetered(caller: Caller): Caller {
  return { ...caller, admit: undefined, refusal: undefined };
}

/**
 * Writes the lines that a job can take to a bucket, a file for each slice, so that the answers come back by slice too.
 * Undefined if there are too few, or no bucket that takes them.
 */
export async function writeJobInput(work: Work, roleArn: string): Promise<Job | undefined> {
  const { batch, services, vault } = work;
  const { config, owners } = services;
  const { settings } = config;
  const { holder, slices, total } = batch.value;
  const caller = await owners.recall(holder);
  if (caller.refusal || settings.GUARDRAIL_ID || total < settings.BATCH_JOB_MIN_REQUESTS) return undefined;
  let chosen: (Pick<JobRecord, "model" | "format"> & Site) | undefined;
  let [count, chars, mostUsd] = [0, 0, 0];
  for (let slice = 0; slice < slices && chars < MAX_JOB_CHARS; slice++) {
    let text = "";
    for (const line of await readPart<Line[]>(vault, batch, requestsPart(slice))) {
      if (work.interrupted.aborted) return undefined;
      const record = text.length < MAX_SLICE_CHARS ? await recordOf(work, unmetered(caller), line) : undefined;
      if (!record) continue;
      const site = chosen ?? siteFor(work, record.model, roleArn);
      if (!site) return undefined;
      chosen ??= { model: record.model, format: record.format, ...site };
      if (record.model.callId !== chosen.model.callId || record.format !== chosen.format) continue;
      text += `${JSON.stringify({ recordId: recordIdOf(line), modelInput: record.input })}\n`;
      mostUsd += record.mostUsd;
      count++;
    }
    if (text && chosen && !(await putInput(work, chosen.bucket, slice, text))) return undefined;
    chars += text.length;
  }
  if (!chosen || count < settings.BATCH_JOB_MIN_REQUESTS) return undefined;
  const { callId, matchId, geography, isListed } = chosen.model;
  return {
    name: `gateway-${jobFolder(batch).slice(-40)}`,
    target: chosen.target,
    bucket: chosen.bucket.name,
    roleArn,
    model: { callId, matchId, geography, isListed },
    format: chosen.format,
    mostUsd: Number.isFinite(mostUsd) ? mostUsd : null,
    budgets: [],
    creations: 0,
    collected: [],
  };
}

async function putInput(work: Work, bucket: Place, slice: number, text: string): Promise<boolean> {
  if (work.batch.value.jobBucket !== bucket.name)
    await work.change((record) => Object.assign(record, { jobBucket: bucket.name }));
  try {
    await bucket.put(`${jobFolder(work.batch)}/in/${inputName(slice)}`, Buffer.from(text));
    return true;
  } catch (thrown) {
    work.log.warn("batch job refused", {
      batch: logNameOf(work.batch),
      cause: asGatewayError(thrown).details.upstream,
    });
    return false;
  }
}

async function recordOf(work: Work, caller: Caller, line: Line): Promise<JobRecord | undefined> {
  if (!line.body) return undefined;
  const body = JSON.parse(line.body);
  if ((body.model || undefined) !== work.batch.value.model) return undefined;
  if (NEEDS_GATEWAY.some((field) => body[field] && body[field].length !== 0)) return undefined;
  const { holder, headers } = work.batch.value;
  // A job is checked against its key's budgets alone.
  if (await work.services.owners.namesBudgetedUser(holder, new Headers(headers), body)) return undefined;
  // Nothing here waits for the network, so other requests would get no turn.
  await new Promise(setImmediate);
  const records: (JobRecord | undefined)[] = [];
  await submit(work, caller, line, { divert: recording(work.services.config, records) });
  return records.length === 1 ? records[0] : undefined;
}

interface Site {
  bucket: Place;
  target: Target;
}

/** A job runs in its bucket's region, which must be one that the model could be called in for this key. */
function siteFor({ services: { config }, vault }: Work, model: Model, roleArn: string): Site | undefined {
  const account = jobAccountOf(config, roleArn);
  const regions = regionsOf(model, config, account?.name);
  const bucket = vault.places.find(({ name, region }) => name && regions.includes(region));
  return account && bucket && { bucket, target: { account: account.name, region: bucket.region } };
}
