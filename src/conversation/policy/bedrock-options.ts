import type { Capability } from "../../config/files/models.ts";
import type { SERVICE_TIERS } from "../../config/service-tiers.ts";
import type { Settings } from "../../config/settings.ts";
import type { Model } from "../../models/model.ts";
import type { BedrockOptions } from "../conversation.ts";

const MAX_METADATA_PAIRS = 16;

export type Guardrail = NonNullable<BedrockOptions["guardrailConfig"]>;

export interface PlannedOptions extends BedrockOptions {
  /** Set if a tier was asked for: the one that serves, unless Bedrock's reply names another. */
  likelyTier?: string;
}

/** The operator's guardrail replaces a client's. Its tier and latency are defaults that a request may override. */
export function bedrockOptions(
  asked: BedrockOptions | undefined,
  settings: Settings,
  own: Record<string, string> | undefined,
  capabilities?: ReadonlySet<Capability>,
): PlannedOptions {
  const { GUARDRAIL_ID, GUARDRAIL_VERSION = "", SERVICE_TIER, LATENCY_MODE } = settings;
  const operatorGuardrail = GUARDRAIL_ID && {
    guardrailIdentifier: GUARDRAIL_ID,
    guardrailVersion: GUARDRAIL_VERSION,
    trace: settings.GUARDRAIL_TRACE,
    streamProcessingMode: settings.GUARDRAIL_STREAM_MODE,
  };
  const wanted = asked?.serviceTier?.type ?? SERVICE_TIER;
  const tier = wanted && !(capabilities && lacksTier(capabilities, wanted)) ? wanted : undefined;
  return {
    guardrailConfig: operatorGuardrail || asked?.guardrailConfig,
    serviceTier: tier && { type: tier },
    likelyTier: wanted && (tier ?? "default"),
    performanceConfig: asked?.performanceConfig ?? (LATENCY_MODE && { latency: LATENCY_MODE }),
    requestMetadata: asked?.requestMetadata ? requestMetadata(asked.requestMetadata, own) : own,
  };
}

function lacksTier(capabilities: ReadonlySet<Capability>, tier: (typeof SERVICE_TIERS)[number]): boolean {
  return capabilities.has("no_service_tiers") || (tier !== "default" && capabilities.has(`no_${tier}_tier`));
}

/** An alias's guardrail replaces the gateway's, and either replaces the client's. */
export function guardrailOf(
  { presets }: Model,
  clients: Guardrail | undefined,
  settings: Settings,
): Guardrail | undefined {
  const { id = settings.GUARDRAIL_ID, version = settings.GUARDRAIL_VERSION } = presets?.guardrail ?? {};
  return id ? { guardrailIdentifier: id, guardrailVersion: version } : clients;
}

/** The scope is that of the operator's guardrail. A client's own always judges all that it sent. */
export function guardsNewestTurn({ GUARDRAIL_ID, GUARDRAIL_SCOPE }: Settings): boolean {
  return GUARDRAIL_ID !== undefined && GUARDRAIL_SCOPE === "newest_turn";
}

/** InvokeModel reads a guardrail's settings, such as the suffix of its input tags, from keys like these. */
export function isGuardrailSetting(key: string): boolean {
  return /^\s*amazon-bedrock-/i.test(key);
}

/** These attribute spend, so no client may write them. */
const OWN_METADATA = /^gateway_(key|team|user|claimed_user)$/i;

function requestMetadata(asked: Record<string, string>, own = {}): Record<string, string> | undefined {
  const allowed = Object.entries(asked).filter(([key]) => key && !OWN_METADATA.test(legalMetadata(key).trim()));
  const pairs = [...Object.entries<string>(own), ...allowed];
  const legal = pairs.slice(0, MAX_METADATA_PAIRS).map((pair) => pair.map(legalMetadata));
  return legal.length > 0 ? Object.fromEntries(legal) : undefined;
}

export function legalMetadata(text: string): string {
  return text.slice(0, 256).replace(/[^\w :@$#=/+,.-]/g, "_");
}
