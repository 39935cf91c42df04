import { unescape as unescapeUri } from "node:querystring";
import { badRequest, GatewayError } from "../../core/errors.ts";
import { ANONYMOUS, type Exchange } from "../../core/exchange.ts";
import type { Route, RouteContext } from "../../http/route.ts";
import { listModels } from "../../models/listing.ts";
import { wholeNumberIn } from "../shared/query.ts";
import type { Services } from "../shared/services.ts";
import { awsError, nameRequest } from "./errors.ts";

const PATH = "/inference-profiles";
const TYPES = ["SYSTEM_DEFINED", "APPLICATION"];

interface Summary {
  inferenceProfileId: string;
  inferenceProfileArn: string;
  inferenceProfileName: string;
  models: { modelArn: string }[];
  status: "ACTIVE";
  type: string;
}

/** The catalog's profiles, as far as the caller may use them. Claude Code asks for them when it starts. */
export function profileRoutes({ config, catalog, resolver }: Services): Route[] {
  async function visible({ caller }: Exchange): Promise<Summary[]> {
    if (caller === ANONYMOUS) return [];
    const listed = await listModels({ config, catalog, resolver }, caller);
    return listed.flatMap(({ id }) => {
      const profile = catalog.systemProfiles.get(id) ?? catalog.applicationProfiles.get(id);
      if (!profile) return [];
      const [, partition, , region] = profile.arn.split(":");
      return {
        inferenceProfileId: profile.id,
        inferenceProfileArn: profile.arn,
        inferenceProfileName: profile.id,
        models: [{ modelArn: `arn:${partition}:bedrock:${region}::foundation-model/${profile.foundationId}` }],
        status: "ACTIVE",
        type: catalog.systemProfiles.has(id) ? "SYSTEM_DEFINED" : "APPLICATION",
      };
    });
  }

  async function list({ exchange, respond }: RouteContext): Promise<Response> {
    const query = new URL(exchange.request.url).searchParams;
    const type = query.get("type") || "SYSTEM_DEFINED";
    const limit = wholeNumberIn(query, "maxResults", 1) ?? 1000;
    const after = query.get("nextToken") ?? "";
    if (!TYPES.includes(type)) throw badRequest("type", `expected ${TYPES.join(" or ")}`);
    const rest = (await visible(exchange))
      .filter((one) => one.type === type && one.inferenceProfileId > after)
      .sort((a, b) => (a.inferenceProfileId < b.inferenceProfileId ? -1 : 1));
    const page = rest.slice(0, limit);
    nameRequest(respond.headers);
    const nextToken = rest.length > limit ? page.at(-1)?.inferenceProfileId : undefined;
    return respond.value({ inferenceProfileSummaries: page, nextToken });
  }

  async function describe({ exchange, respond }: RouteContext): Promise<Response> {
    const { pathname } = new URL(exchange.request.url);
    const id = unescapeUri(pathname.slice(pathname.indexOf(`${PATH}/`) + PATH.length + 1));
    const found = (await visible(exchange)).find((one) =>
      [one.inferenceProfileId, one.inferenceProfileArn].includes(id),
    );
    if (!found) throw new GatewayError("model_not_found", `The profile ${id.slice(0, 300)} is not in the catalog.`);
    nameRequest(respond.headers);
    return respond.value(found);
  }

  const shared = { api: "models", method: "GET", dialect: awsError } as const;
  return [
    // With a token of its own, Claude Code asks for the list with no key at all.
    { ...shared, takesNoKey: true, path: PATH, summary: "Bedrock's ListInferenceProfiles", handle: list },
    { ...shared, path: `${PATH}/*`, summary: "Bedrock's GetInferenceProfile", handle: describe },
  ];
}
