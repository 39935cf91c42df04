// A batch's job with Bedrock. It is in the batch's record before it is asked for, and the batch stays open until Bedrock
// says that it has ended, so whichever process has the first task owns it.

import { BatchJobs } from "../../aws/batch-jobs.ts";
import { clock, DAY_MS, MINUTE_MS } from "../../core/clock.ts";
import { asGatewayError } from "../../core/errors.ts";
import { type Job, taskOfSlice } from "./batch.ts";
import { logNameOf } from "./formats.ts";
import { jobFolder, removeJobFiles, writeJobInput } from "./job-input.ts";
import { collectJob } from "./job-output.ts";
import type { Slots } from "./slots.ts";
import { pause, type Work } from "./work.ts";

const ENDINGS = ["Completed", "PartiallyCompleted", "Failed", "Stopped", "Expired"];
/** The least that Bedrock takes. */
const TIMEOUT_HOURS = 24;
/** A job may wait in Bedrock's queue all day. The end of the window is kept for the lines that it leaves. */
const OWN_TIME_MS = 120 * MINUTE_MS;

/** The first task: runs the job, if there is one, and then hands out the slices. */
export async function lead(work: Work, slots: Slots): Promise<void> {
  const { BATCH_ROLE_ARN: roleArn, FILES_BUCKETS } = work.services.config.settings;
  const mayHaveJob = roleArn && FILES_BUCKETS.length > 0;
  if (!work.batch.value.isHandedOut) {
    if (mayHaveJob && !work.batch.value.job) await slots.inTurn(() => planJob(work, roleArn));
    const { job } = work.batch.value;
    if (job && job.answered === undefined) await followJob(work);
    if (work.batch.value.job?.arn) await slots.inTurn(() => collect(work));
    if (job) await work.persist(() => work.funds.release((work.batch.value.job as Job).budgets));
    // Another process that took this task over may have planned a job meanwhile.
    if (
      !(await work.change((record) => record.job?.name === job?.name && Object.assign(record, { isHandedOut: true })))
    )
      return work.halt();
  }
  const { batch, vault } = work;
  // The lines need not wait for that bucket, since the batch's end tries again.
  await removeJobFiles(work).catch(() => {});
  await vault.index.tasks.add(
    batch,
    Array.from({ length: batch.value.slices }, (_, slice) => taskOfSlice(slice)),
  );
  await vault.index.tasks.finish(batch, work.task, []);
}

async function planJob(work: Work, roleArn: string): Promise<void> {
  work.halted.throwIfAborted();
  await removeJobFiles(work);
  const job = await writeJobInput(work, roleArn);
  work.halted.throwIfAborted();
  if (job)
    await work.change((record) => !(record.job ?? record.isHandedOut ?? record.stop) && Object.assign(record, { job }));
}

async function mayRun(work: Work): Promise<boolean> {
  return !work.stop && clock.now() < work.batch.value.deadline - OWN_TIME_MS && isCovered(work);
}

/** A job's cost is known only at its end, so it runs only while each budget holds its most. */
async function isCovered(work: Work): Promise<boolean> {
  const { mostUsd, budgets } = work.batch.value.job as Job;
  const current = [...(await work.services.owners.budgetsOf(work.batch.value.holder)).keys()];
  // Noted first, so that a budget which the key leaves still gets its money back.
  if (current.some((id) => !budgets.includes(id)))
    await work.change(({ job }) => Object.assign(job as Job, { budgets: [...new Set([...budgets, ...current])] }));
  return work.funds.hold(mostUsd ?? Infinity);
}

async function followJob(work: Work): Promise<void> {
  const { services, log } = work;
  const job = (): Job => work.batch.value.job as Job;
  const jobs = new BatchJobs(services.transport, job().target);
  const about = (): object => ({ batch: logNameOf(work.batch), job: job().arn ?? job().name });
  const end = (answered: number): Promise<unknown> =>
    work.change((record) => Object.assign(record.job as Job, { answered }));
  let lastCause: string | undefined;
  while (job().answered === undefined) {
    work.halted.throwIfAborted();
    const wasStopped = work.stop !== undefined;
    try {
      const arn = job().arn ?? (await createJob(work, jobs));
      if (!arn) return void (await end(0));
      const { status = "", successRecordCount = 0 } = await jobs.state(arn);
      if (ENDINGS.includes(status)) {
        log.write(status === "Failed" ? "warn" : "info", "batch job ended", { ...about(), status });
        return void (await end(successRecordCount));
      }
      if (status !== "Stopping" && !(await mayRun(work))) await jobs.stop(arn);
      lastCause = undefined;
    } catch (thrown) {
      // By now Bedrock's own timeout has ended it.
      if (clock.now() > work.batch.value.deadline + 2 * DAY_MS) await end(0);
      const cause = asGatewayError(thrown).details.upstream;
      if (cause !== lastCause) log.error("batch job cannot be reached", { ...about(), cause });
      lastCause = cause;
    }
    await pause(services.config.settings.BATCH_JOB_POLL_SECS * 1000, wasStopped ? work.halted : work.interrupted);
  }
}

/** Undefined if there is no job and will be none. Throws while that is unsure. */
async function createJob(work: Work, jobs: BatchJobs): Promise<string | undefined> {
  const planned = work.batch.value.job as Job;
  if (planned.creations === 0 && !(await mayRun(work))) return undefined;
  await work.change(({ job }) => (job as Job).creations++);
  const { batch, log } = work;
  const { name, roleArn, model, format, bucket, creations } = batch.value.job as Job;
  const folder = `s3://${bucket}/${jobFolder(batch)}`;
  const arn = await jobs
    .create({
      jobName: name,
      clientRequestToken: name,
      roleArn,
      modelId: model.callId,
      modelInvocationType: format,
      timeoutDurationInHours: TIMEOUT_HOURS,
      inputDataConfig: { s3InputDataConfig: { s3Uri: `${folder}/in/` } },
      outputDataConfig: { s3OutputDataConfig: { s3Uri: `${folder}/out/` } },
    })
    .catch(async (thrown) => {
      const { code, details } = asGatewayError(thrown);
      // A throttled call has made no job, so the batch is still free to do without one.
      if (details.retryable && code === "rate_limit_exceeded") await work.change(({ job }) => (job as Job).creations--);
      if (details.retryable) throw thrown;
      const earlier = creations > 1 ? await jobs.find(name) : undefined;
      if (!earlier) log.warn("batch job refused", { batch: logNameOf(batch), cause: details.upstream });
      return earlier;
    });
  if (!arn) return undefined;
  await work.change(({ job }) => Object.assign(job as Job, { arn }));
  log.info("batch job started", { batch: logNameOf(batch), job: arn, model: model.callId });
  return arn;
}

async function collect(work: Work): Promise<void> {
  await collectJob(work);
  const { arn, answered = 0, collected } = work.batch.value.job as Job;
  const found = collected.reduce((sum, { count }) => sum + count, 0);
  if (found < answered) work.log.error("batch job's answers are missing", { job: arn, answered, found });
}
