import { unescape as unescapeUri } from "node:querystring";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { eitherError, isAnthropicClient } from "../../http/dialects.ts";
import type { Route, RouteContext } from "../../http/route.ts";
import { type ListedModel, listModels } from "../../models/listing.ts";
import { resolvedId } from "../../models/model.ts";
import { dayOf, hasEnded, inWords } from "../../models/retirement.ts";
import { isApplicationProfile } from "../../models/spellings.ts";
import { wholeNumberIn } from "../shared/query.ts";
import type { Services } from "../shared/services.ts";

/** Release dates are not kept, and both APIs allow the epoch for one. */
function openAiModel({ id, model: { retirement } }: ListedModel): object {
  return { id, object: "model", created: 0, owned_by: "bedrock", shutdown_date: dayOf(retirement?.endsAt) };
}

function anthropicModel({ id, model: { retirement } }: ListedModel): object {
  const time = (at: number | undefined): string | null => (at === undefined ? null : new Date(at).toISOString());
  return {
    type: "model",
    id,
    display_name: id,
    created_at: "1970-01-01T00:00:00Z",
    lifecycle: !retirement ? "active" : hasEnded(retirement) ? "retired" : "deprecated",
    deprecated_at: time(retirement?.legacyAt),
    retires_at: time(retirement?.endsAt),
  };
}

export function modelRoutes({ config, catalog, resolver, pipeline }: Services): Route[] {
  /** Anthropic has no embeddings API, so its clients would offer such a model for a chat. */
  async function visible({ caller, request }: Exchange): Promise<ListedModel[]> {
    const listed = await listModels({ config, catalog, resolver }, caller);
    return isAnthropicClient(request) ? listed.filter(({ writesNoText }) => !writesNoText) : listed;
  }

  async function list({ exchange, respond }: RouteContext): Promise<Response> {
    const listed = await visible(exchange);
    const { request } = exchange;
    return respond.value(
      isAnthropicClient(request) ? anthropicPage(listed, request) : { object: "list", data: listed.map(openAiModel) },
    );
  }

  /** Also finds what can be called but is not listed under that spelling: an ARN, a bare id, a maker's name. */
  async function isKnown({ id, model }: ListedModel, exchange: Exchange): Promise<boolean> {
    const spellings = [id, model.callId, resolvedId(model)];
    if ((await visible(exchange)).some((listed) => spellings.includes(listed.id))) return true;
    return isApplicationProfile(id) && (await catalog.applicationProfile(id)) !== undefined;
  }

  async function retrieve({ exchange, respond }: RouteContext): Promise<Response> {
    const { pathname } = new URL(exchange.request.url);
    const id = unescapeUri(pathname.slice(pathname.indexOf("/models/") + "/models/".length));
    const model = await pipeline.resolve(exchange, id).catch(() => undefined);
    if (!model || !(await isKnown({ id, model }, exchange))) {
      const why = model?.retirement ? ` It ${inWords(model.retirement)}.` : "";
      throw new GatewayError("model_not_found", `The model ${id.slice(0, 300)} is not in the catalog.${why}`, {
        param: "model",
      });
    }
    return respond.value((isAnthropicClient(exchange.request) ? anthropicModel : openAiModel)({ id, model }));
  }

  const shared = { api: "models", method: "GET", dialect: eitherError } as const;
  return [
    { ...shared, path: "/models", summary: "List the models that can be called", handle: list },
    // An ARN holds a slash, which not every client encodes.
    { ...shared, path: "/models/*", summary: "Describe one model, profile or alias", handle: retrieve },
  ];
}

function anthropicPage(listed: ListedModel[], request: Request): object {
  const query = new URL(request.url).searchParams;
  const [after, before] = [query.get("after_id"), query.get("before_id")];
  const limit = wholeNumberIn(query, "limit", 1) ?? listed.length;
  const range = listed.filter(({ id }) => (!after || id > after) && (!before || id < before));
  const page = before ? range.slice(-limit) : range.slice(0, limit);
  return {
    data: page.map(anthropicModel),
    has_more: range.length > page.length,
    first_id: page[0]?.id ?? null,
    last_id: page.at(-1)?.id ?? null,
  };
}
