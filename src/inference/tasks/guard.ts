import type { Config } from "../../config/config.ts";
import type { Guardrail } from "../../conversation/policy/bedrock-options.ts";
import { GatewayError } from "../../core/errors.ts";
import type { LongText } from "../../json/raw-text.ts";
import { guardrailCall, guardrailFor, guardrailRegion, type Judged } from "../../lanes/tasks/guardrail.ts";
import type { Admitted } from "../pipeline.ts";
import { forGuardrail } from "./pixels.ts";

/** Throws if the guardrail intervenes, or cannot be asked. */
export type Guard = (source: Judged["source"], texts: string[], image?: LongText) => Promise<void>;

const BLOCKED = {
  INPUT: "The guardrail blocked the request.",
  OUTPUT: "The guardrail blocked the image that was made.",
};

/** Bedrock does not promise to apply a guardrail to a call to an image model, so the gateway asks it in calls of its own. */
export function guardOf(admitted: Admitted, clients: Guardrail | undefined, config: Config): Guard | undefined {
  const { model } = admitted;
  const guardrail = guardrailFor(model, clients, config);
  if (!guardrail) return undefined;
  // Few regions have an image model, so the operator's guardrail is more likely to be at home.
  const region = guardrailRegion(model, config, { region: config.settings.AWS_REGION });
  // Its calls are reported under the image model, but use none of that model's quota.
  const beside = admitted.with({ ...model, ...(region && { region }), quotaName: "guardrail" });
  return async (source, texts, image) => {
    const jpeg = image && (await forGuardrail(image, admitted.exchange));
    if (await beside.callPart(() => guardrailCall(guardrail, { source, texts, jpeg })))
      throw new GatewayError("moderation_blocked", BLOCKED[source]);
  };
}
