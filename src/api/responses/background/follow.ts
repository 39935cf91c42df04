import { clock } from "../../../core/clock.ts";
import { badRequest, GatewayError } from "../../../core/errors.ts";
import type { RouteContext } from "../../../http/route.ts";
import { wholeNumberIn } from "../../shared/query.ts";
import { notStored } from "../common.ts";
import { errorFields } from "../encode-stream.ts";
import { eventOpening } from "../item-events.ts";
import { TICK_MS } from "./job.ts";
import { errorOf, isOver, type Journal, type Progress } from "./journal.ts";

const PAGES_AT_ONCE = 8;
const EVENT_END = "\n\n";
/** A numbered event would break the count that clients resume by. */
const HEARTBEAT = Buffer.from(": waiting\n\n");

export async function resume(context: RouteContext, journal: Journal, query: URLSearchParams): Promise<Response> {
  const after = wholeNumberIn(query, "starting_after", -1, Number.MAX_SAFE_INTEGER) ?? -1;
  const progress = await journal.progress();
  if (progress?.log) return follow(context, journal, after);
  if (!(await journal.response(progress))) throw notStored();
  throw badRequest("stream", "only a response that was made with background and stream can be streamed again");
}

/** Streams the events after number `after`. They all come from the store, so every reader gets the same ones. */
export function follow(context: RouteContext, journal: Journal, after: number): Response {
  const { respond } = context;
  const events = eventsAfter(context, journal, after);
  const stream = new ReadableStream<Uint8Array>(
    {
      async pull(controller): Promise<void> {
        const next = await events.next();
        if (context.exchange.cancelled) return;
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
      cancel: async () => void (await events.return()),
    },
    { highWaterMark: 0 },
  );
  respond.headers["cache-control"] = "no-cache, no-transform";
  return respond.bytes(stream, "text/event-stream");
}

async function* eventsAfter({ exchange }: RouteContext, journal: Journal, after: number): AsyncGenerator<Buffer, void> {
  const heartbeatMs = journal.archive.settings.HEARTBEAT_SECS * 1000;
  let unwanted = after + 1;
  let read = 0;
  let events = 0;
  let wroteAt = clock.elapsed();
  let change = Promise.withResolvers<void>();
  /** What this process has written since the last round, which saves reading it. */
  let heard: Progress | undefined;
  const unwatch = journal.watch((progress) => {
    heard = progress;
    change.resolve();
  });
  try {
    // Bun sends the headers only with the first bytes.
    if (after >= 0) yield HEARTBEAT;
    while (!exchange.cancelled) {
      change = Promise.withResolvers();
      const known = heard;
      heard = undefined;
      const progress = known ?? (await journal.progress());
      if (!progress?.log) throw notStored();
      ({ events } = progress.log);
      while (read < progress.log.pages) {
        const to = Math.min(read + PAGES_AT_ONCE, progress.log.pages);
        for (const page of await journal.pages(read, to, (bytes) => exchange.hold(bytes))) {
          if (!page) throw new GatewayError("not_found", "Some of the response's events are no longer stored.");
          let from = 0;
          for (; unwanted > 0 && from < page.length; unwanted--)
            from = page.indexOf(EVENT_END, from) + EVENT_END.length;
          if (from === page.length) continue;
          yield page.subarray(from);
          wroteAt = clock.elapsed();
        }
        exchange.release(Infinity);
        read = to;
      }
      if (isOver(progress)) {
        for (const event of (await lastEvents(journal, progress)).slice(unwanted)) yield Buffer.from(event);
        return;
      }
      if (clock.elapsed() - wroteAt >= heartbeatMs) {
        yield HEARTBEAT;
        wroteAt = clock.elapsed();
      }
      const poll = clock.after(TICK_MS, change.resolve);
      await change.promise;
      poll.close();
    }
  } catch (thrown) {
    // A dropped connection tells a client to resume, which is of no use once the events are gone.
    if (!(thrown instanceof GatewayError) || thrown.code !== "not_found") throw thrown;
    yield Buffer.from(eventOf("error", errorFields(thrown), events));
  } finally {
    unwatch();
  }
}

/** The API has no event for a response that was cancelled, so that ends as an incomplete one does. */
async function lastEvents(journal: Journal, progress: Progress): Promise<string[]> {
  const response = await journal.response(progress);
  if (!response) throw notStored();
  const error = errorOf(progress);
  const events: [string, object][] = error ? [["error", errorFields(error)]] : [];
  events.push([`response.${response.status === "cancelled" ? "incomplete" : response.status}`, { response }]);
  return events.map(([type, fields], at) => eventOf(type, fields, (progress.log?.events ?? 0) + at));
}

function eventOf(type: string, fields: object, sequence_number: number): string {
  return eventOpening(type, JSON.stringify({ ...fields, sequence_number }).slice(1)) + EVENT_END;
}
