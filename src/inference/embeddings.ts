import type { Config } from "../config/config.ts";
import { bedrockOptions } from "../conversation/policy/bedrock-options.ts";
import { eachAtOnce } from "../core/at-once.ts";
import { GatewayError } from "../core/errors.ts";
import type { Piece } from "../lanes/embeddings/pieces.ts";
import { MeanVector, mayBeTooLong, piecesOf, split } from "../lanes/embeddings/pieces.ts";
import type { EmbeddingJob } from "../lanes/embeddings/request.ts";
import { checkEmbeddingJob, embeddingCall, embeddingFormat, embeddingSize } from "../lanes/embeddings/request.ts";
import { optionHeaders } from "../lanes/invoke-options.ts";
import type { Admitted } from "./pipeline.ts";
import { isUnavailable } from "./sender.ts";

export interface EmbeddingTask extends EmbeddingJob {
  /** Turns the JSON text of a vector into what the client gets, as each batch arrives. */
  encode(vector: Buffer): Buffer;
  /** About how long that is. */
  bytesPerDimension: number;
}

const USUAL_DIMENSIONS = 1536;

/** One vector for each text, in order. The usage adds up in the exchange, whose end cancels the rest after a failure. */
export async function embed(admitted: Admitted, task: EmbeddingTask, config: Config): Promise<Buffer[]> {
  const { texts } = task;
  const format = embeddingFormat(config.files.embeddings, admitted.model);
  checkEmbeddingJob(task, format);
  const queue = task.truncate ? texts.map((text, index) => ({ index, text })) : piecesOf(texts, format);
  const { exchange } = admitted;
  // The reply is held whole, once as its vectors and once joined, so it is counted before anything is billed.
  const dimensions = task.dimensions ?? format.default_dimensions ?? USUAL_DIMENSIONS;
  exchange.hold(2 * texts.length * dimensions * task.bytesPerDimension);
  await admitted.reserve(embeddingSize(queue.map(({ text }) => text)));
  // Guardrails, tiers and latency modes apply only to generation.
  const { requestMetadata } = bedrockOptions(undefined, config.settings, exchange.caller.metadata);
  const headers = optionHeaders({ requestMetadata });
  const size = format.batch_size ?? 1;
  const vectors = new Array<Buffer>(texts.length);
  const means = new Map<number, MeanVector>();

  const keep = ({ index, text }: Piece, vector: Buffer): void => {
    const { length } = texts[index] as string;
    const whole =
      text.length === length
        ? vector
        : means.getOrInsertComputed(index, () => new MeanVector(length)).add(vector, text.length);
    if (!whole) return;
    means.delete(index);
    vectors[index] = task.encode(whole);
  };

  /** Bedrock does not say which text of a batch has too many tokens, so the batch is halved, and then the text. */
  const embedBatch = async (batch: Piece[]): Promise<void> => {
    const sent = batch.map(({ text }) => text);
    try {
      const found = await admitted.callPart((model) => embeddingCall(sent, task, format, model, headers));
      for (const [at, vector] of found.entries()) keep(batch[at] as Piece, vector);
    } catch (thrown) {
      const isRefusal =
        thrown instanceof GatewayError && thrown.status === 400 && thrown.details.upstream && !isUnavailable(thrown);
      if (task.truncate || !isRefusal || !batch.some((piece) => mayBeTooLong(piece, format))) throw thrown;
      const [only] = batch as [Piece];
      const parts = batch.length > 1 ? batch : split(only, Math.ceil(only.text.length * 0.6));
      const half = Math.min(Math.ceil(parts.length / 2), size);
      for (let at = 0; at < parts.length; at += half) await embedBatch(parts.slice(at, at + half));
    }
  };

  const batches = Array.from({ length: Math.ceil(queue.length / size) }, (_, at) =>
    queue.slice(at * size, (at + 1) * size),
  );
  await eachAtOnce(batches, config.settings.EMBEDDING_CONCURRENCY, embedBatch);
  return vectors;
}
