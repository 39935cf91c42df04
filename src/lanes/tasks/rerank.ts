import { brokenReply, parseReplyJson } from "../../aws/errors.ts";
import { modelPath } from "../../aws/transport.ts";
import type { TaskFormats } from "../../config/files/tasks.ts";
import { badRequest } from "../../core/errors.ts";
import { sliceWhole } from "../../json/strings.ts";
import type { Model } from "../../models/model.ts";
import type { Call } from "../call.ts";
import { documentLimit, type Search, searchUnits } from "../search-units.ts";
import { unitCall } from "./unit-call.ts";

type Format = TaskFormats["rerank"];

export interface RerankJob extends Search {
  topN: number;
}

export interface Ranked {
  index: number;
  relevance_score: number;
}

export function rerankCall(
  job: RerankJob,
  format: Format,
  model: Model,
  headers: Record<string, string> | undefined,
): Call<Ranked[]> {
  const { query, documents } = job;
  if (query.length > format.max_characters)
    throw badRequest("query", `is longer than this model's ${format.max_characters} characters`);
  const limit = documentLimit(job, format);
  const wanted = Math.min(job.topN, documents.length);
  const isRanked = (one: Ranked | null): boolean =>
    typeof one?.relevance_score === "number" && Number.isInteger(one.index) && one.index in documents;
  return unitCall({
    lane: "rerank",
    path: modelPath(model.callId, "invoke"),
    headers,
    body: {
      ...format.fields,
      query,
      documents: documents.map((document) => sliceWhole(document, 0, limit)),
      top_n: wanted,
      max_tokens_per_doc: format.takes_max_tokens ? job.maxTokensPerDoc : undefined,
    },
    units: { search_unit: searchUnits(job, format) },
    read(reply) {
      const { results } = parseReplyJson<{ results?: Ranked[] }>(reply.toString());
      if (!Array.isArray(results) || results.length < wanted || !results.every(isRanked))
        throw brokenReply("does not rank the documents");
      return { result: results };
    },
  });
}
