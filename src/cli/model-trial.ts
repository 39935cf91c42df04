import type { Transport } from "../aws/transport.ts";
import { Pool, statedLimits } from "../capacity/pool.ts";
import { PublishedLimits } from "../capacity/published-limits.ts";
import type { Scope } from "../capacity/quota.ts";
import type { Config } from "../config/config.ts";
import type { Account, Limits } from "../config/files/capacity.ts";
import { Log } from "../core/log.ts";
import { isTranslatedForMantle } from "../models/backends.ts";
import type { Model } from "../models/model.ts";
import { priceOf } from "../models/prices.ts";
import { retirementNotice } from "../models/retirement.ts";
import { type LocalApis, localApis } from "./local-apis.ts";

const UNITS: [keyof Limits, string][] = [
  ["tokens_per_minute", "tokens"],
  ["output_tokens_per_minute", "output tokens"],
  ["requests_per_minute", "requests"],
];

/** Calls one model through the gateway's own routes, at one target after another, for `doctor`. */
export class ModelTrial {
  /** Lists only the target in hand, so that a failure is shown and not led past. */
  readonly #narrowed: Config;
  readonly #apis: LocalApis;
  readonly #published: PublishedLimits;

  constructor(
    private readonly config: Config,
    transport: Transport,
    private readonly modelName: string,
  ) {
    this.#narrowed = { ...config };
    this.#apis = localApis(this.#narrowed, transport);
    this.#published = new PublishedLimits(config, transport, new Log({ LOG_LEVEL: "off" }, () => {}));
  }

  /** The model, and where the gateway may call it. Throws if that is nowhere. */
  async resolve(): Promise<{ model: Model; scopes: Scope[] }> {
    this.#apis.catalog.start();
    const model = await this.#apis.resolver.resolve(this.modelName);
    const quotas = new Pool(this.config, undefined).quotasFor(model, isTranslatedForMantle(model), 0);
    return { model, scopes: quotas.map(({ scope }) => scope) };
  }

  async call(account: Account, region: string, stream: boolean): Promise<string> {
    const { files } = this.config;
    this.#narrowed.files = { ...files, capacity: { ...files.capacity, account: [{ ...account, regions: [region] }] } };
    const body = { model: this.modelName, stream, max_tokens: 16, messages: [{ role: "user", content: "Say OK." }] };
    const { model, target, error, durationMs = 0 } = await this.#apis.post("/chat/completions", JSON.stringify(body));
    if (error) throw error;
    return `${model?.callId} answered from ${target?.region} in ${Math.round(durationMs)} ms`;
  }

  /** What is known of the limits, and from where. */
  async describeQuota(scope: Scope, { matchId }: Model): Promise<string> {
    await this.#published.load(scope);
    const stated = statedLimits(this.config.files.capacity, scope, matchId);
    const listed = scope.model === matchId ? this.#published.limitsOf(scope, matchId, scope.route) : undefined;
    const known = [inWords(stated, "capacity.toml"), inWords(listed, "Service Quotas")].filter(Boolean).join("; ");
    const why = this.#published.problemAt(scope) ?? "Service Quotas lists none under this model's name";
    const zero = Object.values(listed ?? {}).includes(0) ? ". If calls are throttled, ask AWS to raise the 0" : "";
    return `${scope.route} route, ${known ? known + zero : `to be learned from throttles (${why})`}`;
  }

  stop(): void {
    this.#apis.catalog.stop();
  }
}

/** What does not stop a call today, but needs the operator's attention. */
export function warningsAbout(model: Model, { files }: Config): string[] {
  const warnings = model.retirement ? [`retirement: ${retirementNotice(model.matchId, model.retirement)}`] : [];
  const rates = priceOf(files.prices, model)?.[0];
  const effect = rates ? "it is charged at the highest rates of its family" : "keys with a budget cannot use it";
  if (!rates || rates.isEstimate) warnings.push(`price: ${model.matchId} has none in prices.toml, so ${effect}`);
  return warnings;
}

function inWords(limits: Limits | undefined, source: string): string | undefined {
  const amounts = UNITS.flatMap(([field, unit]) =>
    limits?.[field] === undefined ? [] : `${limits[field].toLocaleString("en-US")} ${unit}`,
  );
  return amounts.length > 0 ? `${amounts.join(" and ")} a minute, from ${source}` : undefined;
}
