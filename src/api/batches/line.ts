import { clientClosed, GatewayError } from "../../core/errors.ts";
import type { BatchLine, Caller } from "../../core/exchange.ts";
import type { Usage } from "../../core/usage.ts";
import { OwnRequest } from "../../http/auth.ts";
import { failure, type Line, type Result } from "./batch.ts";
import { errorResult, FORMATS, requestIdOf } from "./formats.ts";
import { pause, type Work } from "./work.ts";

/** For a failure of Bedrock's that the route's own retries did not get past. */
const MAX_TRIES = 3;
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 60_000;

export interface Reply {
  text: string;
  error?: GatewayError;
  usage?: Usage;
}

/** Serves a line by the gateway's own route. */
export async function submit({ services, batch }: Work, caller: Caller, line: Line, mark: BatchLine): Promise<Reply> {
  const headers = { ...batch.value.headers, "x-request-id": requestIdOf(batch, line) };
  const request = new OwnRequest(caller, batch.value.endpoint, { method: "POST", headers, body: line.body }, mark);
  // A reply that fails late breaks its body; the exchange has the cause.
  const text = await (await services.submit(request)).text().catch(() => "");
  const { exchange } = mark;
  if (!exchange) return { text, error: new GatewayError("not_found", `There is no ${batch.value.endpoint}.`) };
  return { text, error: exchange.error, usage: exchange.usage };
}

export function resultOf({ batch }: Work, line: Line, { text, error, usage }: Reply): Result {
  const tokens = usage && {
    input: usage.prompt,
    cached: usage.cacheRead,
    output: usage.output,
    reasoning: usage.reasoning ?? 0,
  };
  if (error) return { ...errorResult(batch, line, error), tokens };
  const body = text.trimStart().replaceAll("\n", " ");
  return { outcome: "succeeded", text: FORMATS[batch.value.maker].success(batch, line, body), tokens };
}

/** A want of room, or an outage that would fail every other line too. */
export function willPass({ code, details }: GatewayError): boolean {
  return (
    ["rate_limit_exceeded", "server_is_overloaded", "upstream_credentials"].includes(code) ||
    details.upstream === "DailyQuota" ||
    details.isUnreachable === true
  );
}

/** Undefined if the work is interrupted before the line has a result. */
export async function runLine(work: Work, line: Line): Promise<Result | undefined> {
  const { owners } = work.services;
  const { holder } = work.batch.value;
  for (let waits = 0, failures = 0; !work.interrupted.aborted; waits++) {
    const caller = await work.persist(() => owners.recall(holder));
    if (caller.refusal) return void (await work.stopBatch(failure(caller.refusal)));
    const reply = await submitUntilInterrupted(work, caller, line);
    const { error, usage } = reply;
    if (error?.details.isBudget) {
      // It may be the budget of a user whom only this line names.
      const left = await work.persist(() => owners.budgetsOf(holder));
      if (left.values().some((usd) => usd <= 0)) return void (await work.stopBatch(failure(error)));
    }
    if (!error) return resultOf(work, line, reply);
    const refusal = !usage && caller.refusalNow?.();
    if (refusal) return void (await work.stopBatch(failure(refusal)));
    const isRepeated =
      error.code === "client_closed" ||
      (usage
        ? work.halted.aborted && willPass(error)
        : willPass(error) || (error.status >= 500 && ++failures < MAX_TRIES));
    if (!isRepeated) return resultOf(work, line, reply);
    const backOffMs = Math.min(FIRST_PAUSE_MS * 2 ** waits, MAX_PAUSE_MS) * (0.5 + Math.random() / 2);
    await pause(
      Math.max(backOffMs, Math.min((error.details.retryAfterSecs ?? 0) * 1000, MAX_PAUSE_MS)),
      work.interrupted,
    );
  }
  return undefined;
}

/** A call that Bedrock has is billed whatever happens, so it runs to its end. One that only waits for quota leaves. */
async function submitUntilInterrupted(work: Work, caller: Caller, line: Line): Promise<Reply> {
  const mark: BatchLine = {};
  const ended = new AbortController();
  const leaveWhenWaiting = async (): Promise<void> => {
    for (; !ended.signal.aborted; await pause(FIRST_PAUSE_MS, ended.signal)) {
      const { exchange } = mark;
      if (exchange && exchange.calls === exchange.throttles) exchange.cancel(clientClosed());
    }
  };
  if (work.interrupted.aborted) return { text: "", error: clientClosed() };
  work.interrupted.addEventListener("abort", leaveWhenWaiting);
  try {
    return await submit(work, caller, line, mark);
  } finally {
    work.interrupted.removeEventListener("abort", leaveWhenWaiting);
    ended.abort();
  }
}
