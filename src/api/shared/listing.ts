import type { Exchange } from "../../core/exchange.ts";
import type { Item, Vault } from "../../stores/files/vault.ts";
import { orderIn, wholeNumberIn } from "./query.ts";

const MAX_LIMIT = 10_000;

interface Listed<Value> {
  prefix: string;
  usualLimit: number;
  keeps?(item: Item<Value>, query: URLSearchParams): boolean;
  show(item: Item<Value>): { id: string };
}

/** A page of the caller's files or batches, newest first. It reads and writes the cursors of both makers. */
export async function listPage<Value>(
  vault: Vault | undefined,
  { request, caller }: Exchange,
  { prefix, usualLimit, keeps, show }: Listed<Value>,
): Promise<object> {
  const query = new URL(request.url).searchParams;
  const limit = wholeNumberIn(query, "limit", 1, MAX_LIMIT) ?? usualLimit;
  const order = orderIn(query);
  const before = query.get("before_id");
  const page = await vault?.list<Value>(caller.id, {
    prefix,
    after: before || query.get("after") || query.get("after_id") || query.get("page") || undefined,
    isDescending: (order === "desc") === !before,
    limit,
    keeps: (item) => keeps?.(item, query) ?? true,
  });
  const data = (page?.items ?? []).map(show);
  if (before) data.reverse();
  const [has_more, first_id, last_id] = [page?.hasMore ?? false, data[0]?.id ?? null, data.at(-1)?.id ?? null];
  return { object: "list", data, has_more, first_id, last_id, next_page: has_more && !before ? last_id : null };
}
