import type { Config } from "../../config/config.ts";
import { eachAtOnce } from "../../core/at-once.ts";
import { sliceWhole } from "../../json/strings.ts";
import { checksCall, type Scores, textUnits } from "../../lanes/tasks/checks.ts";
import { formatFor } from "../../models/tasks.ts";
import type { Admitted } from "../pipeline.ts";

/** Each piece of a long text repeats so much of the one before, so that a sentence at the cut is read whole. */
const OVERLAP_CHARACTERS = 500;
const CALLS_AT_ONCE = 8;

export interface Moderation {
  /** For each text, and each category that Bedrock judges, the highest score of any of its pieces. */
  scores: Scores[];
  /** The score from which a category is flagged. */
  threshold: number;
}

/** Fails as a whole if any piece does, since what was not read cannot be called safe. */
export async function moderate(admitted: Admitted, texts: string[], config: Config): Promise<Moderation> {
  const format = formatFor("moderation", config.files.tasks, admitted.model);
  const blank = Object.fromEntries(Object.keys(format.categories).map((name) => [name, 0]));
  const byText = new Map<string, Scores>(texts.map((text) => [text, { ...blank }]));
  const pieces = [...byText].flatMap(([text, scores]) =>
    piecesOf(text, format.max_characters).map((piece) => ({ piece, scores })),
  );
  const units = { text_unit: pieces.reduce((sum, { piece }) => sum + textUnits(piece, format), 0) };
  await admitted.reserve({ inputTokens: 0, maxTokens: 0, units, calls: pieces.length });

  await eachAtOnce(pieces, CALLS_AT_ONCE, async ({ piece, scores }) => {
    const found = await admitted.callPart(() => checksCall(piece, format));
    for (const [name, score] of Object.entries(found)) scores[name] = Math.max(scores[name] as number, score);
  });
  return { scores: texts.map((text) => byText.get(text) as Scores), threshold: format.threshold };
}

/** Without the blank ones, which Bedrock refuses. */
function piecesOf(text: string, size: number): string[] {
  const step = size - OVERLAP_CHARACTERS;
  const count = Math.max(1, Math.ceil((text.length - OVERLAP_CHARACTERS) / step));
  const pieces = Array.from({ length: count }, (_, at) => sliceWhole(text, at * step, at * step + size));
  return pieces.filter((piece) => /\S/.test(piece));
}
