import type { BedrockOptions } from "../conversation/conversation.ts";
import type { JsonObject } from "../json/json.ts";

/** InvokeModel takes as headers what Converse takes as fields. */
export function optionHeaders(options: BedrockOptions): Record<string, string> | undefined {
  const { guardrailConfig: guardrail, serviceTier, performanceConfig, requestMetadata } = options;
  if (!(guardrail ?? serviceTier ?? performanceConfig ?? requestMetadata)) return undefined;
  const values = {
    guardrailidentifier: guardrail?.guardrailIdentifier,
    guardrailversion: guardrail?.guardrailVersion,
    trace: guardrail?.trace?.toUpperCase(),
    "service-tier": serviceTier?.type,
    "performanceconfig-latency": performanceConfig?.latency,
    "request-metadata": requestMetadata && JSON.stringify(requestMetadata),
  };
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => (value ? [[`x-amzn-bedrock-${name}`, value]] : [])),
  );
}

/** The one option that goes in the body. It always replaces a field of that name from a client. */
export function guardrailField({ guardrailConfig }: BedrockOptions, streamed: boolean): JsonObject {
  const isAsync = streamed && guardrailConfig?.streamProcessingMode === "async";
  return { "amazon-bedrock-guardrailConfig": isAsync ? { streamProcessingMode: "ASYNCHRONOUS" } : undefined };
}

/** The guardrail's verdict, which InvokeModel adds to a reply's body or to one of its events. */
export function hasIntervened(fields: JsonObject): boolean {
  return fields["amazon-bedrock-guardrailAction"] === "INTERVENED";
}
