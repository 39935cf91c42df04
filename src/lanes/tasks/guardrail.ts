import type { ApplyGuardrailResponse } from "@aws-sdk/client-bedrock-runtime";
import { brokenReply, parseReplyJson } from "../../aws/errors.ts";
import { escapeSegment } from "../../aws/signer.ts";
import type { Config } from "../../config/config.ts";
import { type Guardrail, guardrailOf } from "../../conversation/policy/bedrock-options.ts";
import { areaOf, canCall } from "../../models/geography.ts";
import type { Model } from "../../models/model.ts";
import { regionsOf } from "../../models/reach.ts";
import { checkGuardrail } from "../../models/residency.ts";
import { regionOfArn } from "../../models/spellings.ts";
import type { Call } from "../call.ts";
import { unitCall } from "./unit-call.ts";

export interface Judged {
  source: "INPUT" | "OUTPUT";
  texts: string[];
  /** In base64. */
  jpeg?: string;
}

/** The guardrail that applies. Throws if it lies outside the key's geography. */
export function guardrailFor(model: Model, clients: Guardrail | undefined, config: Config): Guardrail | undefined {
  const guardrail = guardrailOf(model, clients, config.settings);
  if (model.residency) checkGuardrail(config, guardrail?.guardrailIdentifier, model.residency);
  return guardrail;
}

/**
 * Where ApplyGuardrail goes: to the region of the operator's ARN, or else to the `usual` one. A client's ARN chooses
 * nothing. Undefined if the model's prompt may not go there, and the guardrail is then asked where the model is.
 */
export function guardrailRegion(
  model: Model,
  config: Config,
  usual: { region: string; account?: string },
): string | undefined {
  const { regions } = config.files;
  const region = regionOfArn(guardrailOf(model, undefined, config.settings)?.guardrailIdentifier ?? "") ?? usual.region;
  const area = areaOf(model, regions);
  if (area && !canCall(regions, region, area)) return undefined;
  return regionsOf({ ...model, region }, config, usual.account)[0];
}

/** ApplyGuardrail, whose result is whether the guardrail intervened. As with text, its own charge is not counted. */
export function guardrailCall(guardrail: Guardrail, { source, texts, jpeg }: Judged): Call<boolean> {
  const { guardrailIdentifier: id = "", guardrailVersion: version = "" } = guardrail;
  const images = jpeg ? [{ image: { format: "jpeg", source: { bytes: jpeg } } }] : [];
  return unitCall({
    lane: "guardrail",
    path: `/guardrail/${escapeSegment(id)}/version/${escapeSegment(version)}/apply`,
    body: { source, content: [...texts.map((text) => ({ text: { text } })), ...images] },
    units: undefined,
    read(reply) {
      const { action } = parseReplyJson<ApplyGuardrailResponse>(reply.toString());
      if (!action) throw brokenReply("does not say what the guardrail did");
      return { result: action !== "NONE" };
    },
  });
}
