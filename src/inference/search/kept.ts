import type { SearchOutcome } from "../../conversation/web.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { refuseNewerValue } from "../../stores/format.ts";
import type { Found } from "../../stores/response-store.ts";
import type { PipelineParts } from "../pipeline.ts";

// This file is the stored format of a search: its outcome as JSON, with a version, sealed under its key and its id.

const VERSION = 1;
const BATCH = 64;
/** A value is in memory as bytes, as results and as the text for the model. */
const COPIES = 3;

const keyOf = (id: string): string => `search.${id}`;

/** New results are in every later round's prompt, so they count as those of earlier turns do. */
export function holdResults(exchange: Exchange, { results }: SearchOutcome): void {
  exchange.hold(
    COPIES * Math.sumPrecise(results.map(({ url, title, text }) => url.length + title.length + text.length)),
  );
}

/** A store that is off or failing keeps nothing, and the model is later told so. */
export async function keep(
  { responseStore }: PipelineParts,
  { caller }: Exchange,
  outcomes: Map<string, SearchOutcome>,
): Promise<void> {
  const values = [...outcomes].map(([id, outcome]): [string, Buffer[]] => [
    keyOf(id),
    [Buffer.from(JSON.stringify({ version: VERSION, ...outcome }))],
  ]);
  await responseStore.put(caller.id, new Map(values), []);
}

/** The outcomes that are still kept, by id. An id counts against the limit each time that it is named. */
export async function recall(
  { responseStore, config }: PipelineParts,
  exchange: Exchange,
  ids: string[],
): Promise<Map<string, SearchOutcome>> {
  const { MAX_BODY_SIZE_MB } = config.settings;
  const outcomes = new Map<string, SearchOutcome>();
  let loaded = 0;
  for (let from = 0; from < ids.length; from += BATCH) {
    const batch = ids.slice(from, from + BATCH);
    let isRefused = false;
    const admit = (bytes: number): void => {
      isRefused = true;
      loaded += bytes;
      if (loaded > MAX_BODY_SIZE_MB * 2 ** 20)
        throw new GatewayError(
          "context_length_exceeded",
          `The earlier searches hold more than ${MAX_BODY_SIZE_MB} MB.`,
        );
      exchange.hold(COPIES * bytes);
      isRefused = false;
    };
    const found = await responseStore.get(exchange.caller.id, batch.map(keyOf), admit).catch((thrown) => {
      if (isRefused) throw thrown;
    });
    // The conversation can go on without them, so an outage of the store does not stop it.
    if (!found) break;
    for (const [at, value] of found.entries()) if (value) outcomes.set(batch[at] as string, opened(value));
    responseStore.renew(found.flatMap((value) => (value ? { name: value.name, length: value.length } : [])));
  }
  return outcomes;
}

function opened({ bytes }: Found): SearchOutcome {
  const { version, results, error } = JSON.parse(bytes.toString()) as SearchOutcome & { version: number };
  refuseNewerValue(version, VERSION, "An earlier search");
  return { results, error };
}
