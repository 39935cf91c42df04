import type { Model } from "./model.ts";

/** Whether models.toml sends any API's requests for the model to mantle. */
export function mantleServes({ params: { chat_backend: chat, responses_backend: responses } }: Model): boolean {
  return chat === "mantle" || chat === "responses" || responses === "mantle";
}

/** Whether a request that mantle cannot take has no other way. */
export function onlyMantleServes(model: Model): boolean {
  return (
    mantleServes(model) && model.params.chat_backend !== "converse" && model.params.responses_backend !== "converse"
  );
}

/** Whether a request that is not forwarded as it came goes to mantle. */
export function isTranslatedForMantle(model: Model): boolean {
  return mantleServes(model) && model.params.chat_backend !== "converse";
}
