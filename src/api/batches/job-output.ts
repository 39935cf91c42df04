import { likelyTokens } from "../../conversation/tokens.ts";
import { Exchange } from "../../core/exchange.ts";
import { estimatedUsage, type Usage } from "../../core/usage.ts";
import { answering } from "../../inference/job-records.ts";
import { isObject, tryParse } from "../../json/json.ts";
import { settleCost } from "../../models/settle-cost.ts";
import { type Job, type Line, newPart, type Result, readPart, requestsPart, writePart } from "./batch.ts";
import { requestIdOf } from "./formats.ts";
import { inputName, jobFolder, recordIdOf, unmetered } from "./job-input.ts";
import { type Reply, resultOf, submit, willPass } from "./line.ts";
import { pause, type Work } from "./work.ts";

const RETRY_MS = 500;

/**
 * Turns the job's answers into results, and charges for them, a slice at a time. A record that failed gets no result
 * here, so the gateway runs it as it would any line.
 *
 * Budgets count a slice once however often it is charged, so they are charged before it is entered. The ledger cannot
 * tell a repeat, so only the process that enters the slice writes there.
 */
export async function collectJob(work: Work): Promise<void> {
  const job = (): Job => work.batch.value.job as Job;
  for (let slice = job().collected.length; slice < work.batch.value.slices; slice = job().collected.length) {
    const lines = await readPart<Line[]>(work.vault, work.batch, requestsPart(slice));
    const outputs = await outputsOf(work, job(), slice);
    const results: (Result | null)[] = [];
    const bills: [Line, Usage][] = [];
    for (const line of lines) {
      const output = outputs.get(recordIdOf(line));
      const reply = output === undefined ? undefined : await replay(work, line, output);
      results.push(reply ? await work.compact(resultOf(work, line, reply)) : null);
      // Bedrock bills an answer that the gateway could not read.
      const guess = (): Usage =>
        estimatedUsage(likelyTokens(line.body?.length ?? 0), likelyTokens(output?.length ?? 0));
      if (reply) bills.push([line, reply.usage ?? guess()]);
    }
    const part = newPart();
    const bytes = await writePart(work.vault, work.batch, part, results);
    const exchanges = await exchangesOf(work, job(), bills);
    const usd = Math.sumPrecise(exchanges.map(({ cost }) => cost?.usd ?? 0));
    await work.persist(() => work.funds.charge(slice, usd));
    // A write whose answer is lost may have been stored, so the part's name tells whose entry stands.
    await work.persist(() =>
      work.change(({ job }, batch) => {
        if (job?.collected.length !== slice) return false;
        job.collected.push({ part, count: bills.length });
        batch.bytes += bytes;
        return true;
      }),
    );
    if (job().collected[slice]?.part !== part) continue;
    for (const exchange of exchanges) exchange.end();
    await work.persist(() => work.services.owners.flush());
  }
}

async function outputsOf({ vault, batch }: Work, { bucket, arn }: Job, slice: number): Promise<Map<unknown, string>> {
  const path = `${jobFolder(batch)}/out/${arn?.split("/").at(-1)}/${inputName(slice)}.out`;
  const text = new TextDecoder().decode(await vault.placeOf(bucket).get(path));
  const records = text.split("\n").map((line) => tryParse(line));
  return new Map(
    records.flatMap((record) =>
      isObject(record) && isObject(record.modelOutput) && !record.error
        ? [[record.recordId, JSON.stringify(record.modelOutput)]]
        : [],
    ),
  );
}

/** The answer has been paid for, so it is given whatever has become of the key since. */
async function replay(work: Work, line: Line, output: string): Promise<Reply> {
  const { owners, config, resolver } = work.services;
  const model = await resolver.resolve((work.batch.value.job as Job).model.callId).catch(() => undefined);
  const caller = { ...unmetered(await owners.recall(work.batch.value.holder)), allows: undefined };
  for (; ; await pause(RETRY_MS, work.halted)) {
    await new Promise(setImmediate);
    work.halted.throwIfAborted();
    const reply = await submit(work, caller, line, { divert: answering(config, output, model), isAnswered: true });
    if (!reply.error || !willPass(reply.error)) return reply;
  }
}

/** Each line is a request of its own in the ledger, the metrics and the log. It is priced, and has not yet ended. */
async function exchangesOf(work: Work, { model, target }: Job, bills: [Line, Usage][]): Promise<Exchange[]> {
  const { batch, services } = work;
  const { holder, headers, endpoint } = batch.value;
  const request = new Request(`http://localhost${endpoint}`, { method: "POST", headers });
  const exchanges: Exchange[] = [];
  for (const [line, usage] of bills) {
    const exchange = new Exchange(requestIdOf(batch, line), "batch", request, services.observers);
    const caller = await work.persist(() => services.owners.recall(holder));
    caller.readClaims?.(request.headers, JSON.parse(line.body as string));
    Object.assign(exchange, {
      caller,
      model,
      target,
      usage,
      serviceTier: "batch",
      calls: 1,
      line: { isAnswered: true },
    });
    settleCost(services.config, exchange);
    exchanges.push(exchange);
  }
  return exchanges;
}
