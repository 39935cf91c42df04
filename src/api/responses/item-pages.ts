import { badRequest } from "../../core/errors.ts";
import { isText } from "../../json/raw-text.ts";
import { orderIn, wholeNumberIn } from "../shared/query.ts";
import { isMessage } from "./decode-items.ts";
import { textPart } from "./output-items.ts";
import type { Item } from "./schema.ts";

const USUAL_LIMIT = 20;
export const MAX_LIMIT = 100;

interface Page<Entry> {
  page: Entry[];
  hasMore: boolean;
}

/** The part of a list, oldest first, that a URL's `order`, `after` and `limit` ask for. */
export function pageOf<Entry extends { id: string }>(all: Entry[], url: string): Page<Entry> {
  const { limit, order, after } = askedIn(url);
  const ordered = order === "asc" ? all : all.toReversed();
  const from = after ? ordered.findIndex(({ id }) => id === after) + 1 : 0;
  if (after && from === 0) throw badRequest("after", "names no item of this list");
  return { page: ordered.slice(from, from + limit), hasMore: from + limit < all.length };
}

/** The same for a list that is read in parts, newest first. It reads no part that the page can do without. */
export async function pageFrom<Entry extends { id: string }>(
  parts: AsyncIterable<Entry[]>,
  url: string,
): Promise<Page<Entry>> {
  const { limit, order, after } = askedIn(url);
  const read: Entry[] = [];
  let from = after ? Infinity : 0;
  for await (const part of parts) {
    for (const entry of part) {
      read.push(entry);
      if (entry.id === after) from = read.length;
    }
    if (order === "desc" && read.length > from + limit) break;
  }
  return pageOf(read.reverse(), url);
}

function askedIn(url: string): { limit: number; order: "asc" | "desc"; after: string | null } {
  const query = new URL(url).searchParams;
  const limit = wholeNumberIn(query, "limit", 1, MAX_LIMIT) ?? USUAL_LIMIT;
  return { limit, order: orderIn(query), after: query.get("after") };
}

export function listOf(data: Item[], hasMore: boolean): object {
  return { object: "list", data, first_id: data[0]?.id ?? null, last_id: data.at(-1)?.id ?? null, has_more: hasMore };
}

/** An item as the API hands it back: with an id and a status, and a message with its content in parts. */
export function listed(item: Item, id: string): Item {
  const status = item.status ?? "completed";
  if (!isMessage(item)) return { ...item, id, status };
  const { role, content } = item;
  const partOf = (text: string): object => (role === "assistant" ? textPart(text) : { type: "input_text", text });
  return { ...item, id, type: "message", status, content: isText(content) ? [partOf(String(content))] : content };
}
