import { Type } from "@sinclair/typebox";
import { badRequest, GatewayError } from "../../../core/errors.ts";
import { maybe } from "../../../core/schema.ts";
import { openAiError } from "../../../http/dialects.ts";
import { type Route, type RouteContext, route } from "../../../http/route.ts";
import { decoding } from "../../shared/embedded-json.ts";
import { Metadata } from "../../shared/schema-parts.ts";
import type { Services } from "../../shared/services.ts";
import { archiveOf } from "../common.ts";
import { decodeItems } from "../decode-items.ts";
import { REPEATED, resolveReferences } from "../history.ts";
import { newConversationId } from "../ids.ts";
import { listed, listOf, pageOf } from "../item-pages.ts";
import { type Item, ItemSchema } from "../schema.ts";
import { Toolbox } from "../toolbox.ts";
import { type Entry, type Head, noSuchItem, Thread } from "./thread.ts";

const COMMON = { api: "conversations", dialect: openAiError };
const Items = Type.Array(ItemSchema, { maxItems: 1000 });

export function conversationRoutes(services: Services): Route[] {
  const threadOf = (context: RouteContext, id = context.params.id ?? ""): Thread =>
    new Thread(id, archiveOf(services, context));

  /** An item that no request could use is refused now, and a reference is replaced by its item. */
  const usable = async (context: RouteContext, items: Item[]): Promise<Item[]> => {
    try {
      await resolveReferences(items, 0, archiveOf(services, context));
      decoding(context.exchange, () => decodeItems(items, 0, new Toolbox()));
      return items.filter((item) => item !== REPEATED);
    } catch (thrown) {
      throw thrown instanceof GatewayError ? aboutItems(thrown) : thrown;
    }
  };

  return [
    route({
      ...COMMON,
      method: "POST",
      path: "/conversations",
      summary: "Creates a conversation",
      body: Type.Object({ items: maybe(Items), metadata: Metadata }),
      mayBeEmpty: true,
      async handle(context, { items, metadata }) {
        const thread = threadOf(context, newConversationId());
        const head = await thread.create(metadata ?? {}, await usable(context, items ?? []));
        return context.respond.value(described(thread, head));
      },
    }),
    route({
      ...COMMON,
      method: "GET",
      path: "/conversations/:id",
      summary: "A conversation, without its items",
      async handle(context) {
        const thread = threadOf(context);
        return context.respond.value(described(thread, await thread.head()));
      },
    }),
    route({
      ...COMMON,
      method: "POST",
      path: "/conversations/:id",
      summary: "Replaces a conversation's metadata",
      body: Type.Object({ metadata: Metadata }),
      async handle(context, { metadata }) {
        if (metadata === undefined) throw badRequest("metadata", "is required");
        const thread = threadOf(context);
        return context.respond.value(described(thread, await thread.setMetadata(metadata ?? {})));
      },
    }),
    route({
      ...COMMON,
      method: "DELETE",
      path: "/conversations/:id",
      summary: "Deletes a conversation and its items",
      async handle(context) {
        const thread = threadOf(context);
        await thread.delete();
        return context.respond.value({ id: thread.id, object: "conversation.deleted", deleted: true });
      },
    }),
    route({
      ...COMMON,
      method: "POST",
      path: "/conversations/:id/items",
      summary: "Adds items to a conversation",
      body: Type.Object({ items: Items }),
      async handle(context, body) {
        const items = await usable(context, body.items);
        return context.respond.value(listOf(listedAll(await threadOf(context).add(items), items), false));
      },
    }),
    route({
      ...COMMON,
      method: "GET",
      path: "/conversations/:id/items",
      summary: "A page of a conversation's items",
      async handle(context) {
        const thread = threadOf(context);
        const { page, hasMore } = pageOf((await thread.head()).entries, context.exchange.request.url);
        return context.respond.value(listOf(listedAll(page, await thread.items(page)), hasMore));
      },
    }),
    route({
      ...COMMON,
      method: "GET",
      path: "/conversations/:id/items/:item",
      summary: "One item of a conversation",
      async handle(context) {
        const thread = threadOf(context);
        const entries = (await thread.head()).entries.filter(({ id }) => id === context.params.item);
        const [item] = listedAll(entries, await thread.items(entries));
        if (!item) throw noSuchItem();
        return context.respond.value(item);
      },
    }),
    route({
      ...COMMON,
      method: "DELETE",
      path: "/conversations/:id/items/:item",
      summary: "Deletes one item of a conversation",
      async handle(context) {
        const thread = threadOf(context);
        return context.respond.value(described(thread, await thread.remove(context.params.item ?? "")));
      },
    }),
  ];
}

function described({ id }: Thread, { created_at, metadata }: Head): object {
  return { id, object: "conversation", created_at, metadata };
}

function listedAll(entries: Entry[], items: Item[]): Item[] {
  return entries.map(({ id }, at) => listed(items[at] as Item, id));
}

/** The decoder calls its list `input`. */
function aboutItems({ code, message, details }: GatewayError): GatewayError {
  const rename = (text: string): string => text.replace(/^input\[/, "items[");
  return new GatewayError(code, rename(message), { ...details, param: details.param && rename(details.param) });
}
