// One line of a batch as a record of Bedrock's batch inference, and back.

import type { Transport } from "../aws/transport.ts";
import type { Config } from "../config/config.ts";
import { type Account, accountsOf } from "../config/files/capacity.ts";
import { GatewayError } from "../core/errors.ts";
import type { Exchange } from "../core/exchange.ts";
import { valueAt } from "../json/fields.ts";
import { type JsonObject, parseExact } from "../json/json.ts";
import type { Call } from "../lanes/call.ts";
import { type Model, withFacts } from "../models/model.ts";
import { mostCostOf, priceOf } from "../models/prices.ts";
import { accountOfArn } from "../models/spellings.ts";
import { Attempt } from "./attempt.ts";
import type { Diversion } from "./batch-lines.ts";

export interface JobRecord {
  model: Model;
  format: "Converse" | "InvokeModel";
  input: JsonObject;
  /** Infinite if the price or the output limit is unknown. */
  mostUsd: number;
}

const IN_A_JOB = { capabilities: ["no_cache_points", "no_service_tiers"] };

/** A job has no tools or output formats, and is not known to apply a guardrail. Paths in either format's body. */
const BARRED = [
  "toolConfig",
  "tools",
  "outputConfig.textFormat",
  "output_config.format",
  "additionalModelRequestFields.output_config.format",
  "guardrailConfig",
];

/** A role can be passed only within its own account. The gateway's own is taken to be that, unless another is. */
export function jobAccountOf({ files }: Config, roleArn: string): Account | undefined {
  const accounts = accountsOf(files.capacity);
  return (
    accounts.find(({ role }) => accountOfArn(role) === accountOfArn(roleArn)) ?? accounts.find(({ role }) => !role)
  );
}

const notSent = (): GatewayError => new GatewayError("unsupported", "A batch job has one call for each line.");

/** Sends nothing. `records` gets an entry for each call, which is undefined if no job can take it. */
export function recording(config: Config, records: (JobRecord | undefined)[]): Diversion {
  return async (build, model) => {
    records.push(recordOf(build(withFacts(model, IN_A_JOB)), model, config));
    throw notSent();
  };
}

function recordOf(call: Call<unknown>, model: Model, { files }: Config): JobRecord | undefined {
  const { service, path, body, headers } = call.request;
  const format = path.endsWith("/converse") ? "Converse" : path.endsWith("/invoke") ? "InvokeModel" : undefined;
  if (service !== "runtime" || !format || !body || !model.capabilities.has("batch_inference")) return undefined;
  if (headers?.["x-amzn-bedrock-guardrailidentifier"]) return undefined;
  const { requestMetadata, performanceConfig, ...input } = parseExact(`${body.bytes()}`) as JsonObject;
  if (BARRED.some((field) => valueAt(input, field))) return undefined;
  const price = priceOf(files.prices, model);
  const most = {
    prompt: call.mostInputTokens ?? call.inputTokens,
    output: call.maxTokens ?? Infinity,
    units: call.units,
  };
  const mostUsd = price && mostCostOf(price, [most], files.prices.service_tier?.batch ?? 1);
  return { model, format, input, mostUsd: Number.isFinite(mostUsd) ? (mostUsd as number) : Infinity };
}

/** Answers the line's call with what the job wrote for it. An alias may lead elsewhere now, so `pinned` has the say. */
export function answering(config: Config, output: string, pinned: Model | undefined): Diversion {
  const transport: Transport = {
    send: async () => new Response(output, { headers: { "content-type": "application/json" } }),
    renewCredentials: () => false,
    reachable: async () => true,
    close: () => {},
  };
  return async (build, model, exchange: Exchange) => {
    if (exchange.calls++ > 0) throw notSent();
    const call = build(withFacts(pinned ?? model, IN_A_JOB));
    return new Attempt(call, exchange, config).run(call, transport, { account: "", region: "" });
  };
}
