import { Type } from "@sinclair/typebox";
import { BedrockError, refuse } from "../errors.ts";
import { imageFormatOf } from "../image-format.ts";
import type { Model } from "../models.ts";
import { checkShape, choice, closed, optional, serviceWording } from "../shape.ts";
import { GuardContent } from "./guard-content.ts";
import type { Accepted, Operation } from "./operation.ts";

const CHECK_REGIONS = [
  "us-east-1",
  "us-east-2",
  "us-west-2",
  "eu-west-2",
  "eu-north-1",
  "ap-northeast-1",
  "ap-southeast-2",
];
const UNIT_CHARACTERS = 1000;
const MAX_CHARACTERS = 25 * UNIT_CHARACTERS;
const MAX_IMAGE_BYTES = 4 * 2 ** 20;
/** The checks name no model. */
const NO_MODEL: Pick<Accepted, "model" | "route"> = { model: { id: "guardrails" } as Model, route: "in-region" };

const Checks = closed({
  messages: Type.Array(
    closed({
      role: choice("user", "assistant", "system"),
      content: Type.Array(closed({ text: Type.String({ minLength: 1 }) }), { minItems: 1 }),
    }),
    { minItems: 1 },
  ),
  checks: closed({
    contentFilter: closed({
      categories: Type.Array(closed({ category: choice("HATE", "INSULTS", "MISCONDUCT", "SEXUAL", "VIOLENCE") }), {
        minItems: 1,
      }),
    }),
  }),
});

const Apply = closed({
  source: choice("INPUT", "OUTPUT"),
  content: Type.Array(GuardContent, { minItems: 1 }),
  ...optional({ outputScope: choice("INTERVENTIONS", "FULL") }),
});

/** A text scores 0 in a category unless it holds a mark such as `[HATE 0.8]`. */
export const guardrailChecks: Operation = ({ region, body }) => {
  if (!CHECK_REGIONS.includes(region)) throw new BedrockError({ type: "UnknownOperationException" });
  const { messages, checks } = checkShape(Checks, body, serviceWording);
  const text = messages.flatMap(({ content }) => content.map((block) => block.text)).join("");
  if (text.length > MAX_CHARACTERS) refuse(`The input exceeds ${MAX_CHARACTERS / UNIT_CHARACTERS} text units.`);
  const results = checks.contentFilter.categories.map(({ category }) => ({
    category,
    severityScore: Number(text.match(`\\[${category} ([\\d.]+)]`)?.[1] ?? 0),
  }));
  const usage = { contentFilter: { textUnits: Math.ceil(text.length / UNIT_CHARACTERS) } };
  return { ...NO_MODEL, render: () => ({ body: JSON.stringify({ results: { contentFilter: { results } }, usage }) }) };
};

/** Checks a call to ApplyGuardrail. Returns its text, in which an image stands as `[image]`. */
export function judgedText(body: unknown): string {
  const parts = checkShape(Apply, body, serviceWording).content.map(({ text, image }) => {
    if (!image) return text?.text || refuse("The text is empty.");
    if (Buffer.byteLength(image.source.bytes, "base64") > MAX_IMAGE_BYTES) refuse("The image exceeds 4 MB.");
    if (imageFormatOf(image.source.bytes) !== image.format) refuse("The image is not in the stated format.");
    return "[image]";
  });
  return parts.join("\n");
}
