import { badRequest, GatewayError } from "../../conversation/errors.ts";
import { sealSummary, unsealSummary } from "./carriers.ts";
import type { Item } from "./schema.ts";

/** Stands in for a `compaction_trigger`. The tools stay on offer, since withholding them would forfeit the cache. */
export const SUMMARY_REQUEST =
  "Stop here and write a summary that will replace this conversation. Whoever continues will see nothing else, so " +
  "keep the user's goals and constraints, the decisions made, the work done, exact names and paths, open problems " +
  "and the next steps. Answer with the summary as plain text. Do not call any tool.";

export function compactionItem(id: string, summary: string): Item {
  if (!summary.trim()) throw new GatewayError("invalid_model_output", "The model wrote no summary to compact to.");
  return { id, type: "compaction", encrypted_content: sealSummary(summary) };
}

/** What a replayed `compaction` item says to the model. */
export function compactedHistory({ encrypted_content }: Item, param: string): string {
  const summary = unsealSummary(encrypted_content ?? "");
  if (!summary) throw badRequest(param, "is a compaction that this gateway did not make, so its context is lost");
  return `The earlier conversation was replaced by this summary:\n\n${summary}`;
}
