import { Type } from "@sinclair/typebox";
import { badRequest, GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { maybe } from "../../core/schema.ts";
import { anthropicError, openAiError } from "../../http/dialects.ts";
import { type Route, type RouteContext, route } from "../../http/route.ts";
import { PART_BYTES, type StoredFile } from "../../stores/files/file-store.ts";
import { listPage } from "../shared/listing.ts";
import { Metadata } from "../shared/schema-parts.ts";
import type { Services } from "../shared/services.ts";
import { arriving, download, LifeSecs, lifeMsOf } from "../shared/transfers.ts";
import { type Batch, type BatchRecord, CANCELLED, type Maker, PREFIXES, stopBatch } from "./batch.ts";
import { createBatch } from "./create.ts";
import { FORMATS } from "./formats.ts";
import { AnthropicLine, anthropicBody, linesOf, openAiBody, withVersion } from "./input.ts";
import { jsonLines, listedRequests, type PieceLimit } from "./pieces.ts";

const ENDPOINTS = [
  "chat/completions",
  "responses",
  "embeddings",
  "completions",
  "moderations",
  "images/generations",
].map(withVersion);

const CreateSchema = Type.Object({
  input_file_id: Type.String(),
  endpoint: Type.String(),
  completion_window: maybe(Type.Literal("24h")),
  metadata: Metadata,
  output_expires_after: maybe(Type.Object({ anchor: maybe(Type.Literal("created_at")), seconds: LifeSecs })),
});

const BASES = {
  openai: { api: "batches", path: "/batches", dialect: openAiError },
  anthropic: { api: "batches", path: "/messages/batches", dialect: anthropicError },
};

export function batchesRoutes(services: Services): Route[] {
  return [
    createFromFile(services),
    ...commonRoutes(services, "openai"),
    ...anthropicRoutes(services),
    ...commonRoutes(services, "anthropic"),
  ];
}

function lineLimit({ config }: Services, exchange: Exchange): PieceLimit {
  return { maxBytes: config.settings.MAX_BODY_SIZE_MB * 2 ** 20, hold: (bytes) => exchange.hold(bytes) };
}

function createFromFile(services: Services): Route {
  return route({
    ...BASES.openai,
    method: "POST",
    summary: "Create an OpenAI batch",
    body: CreateSchema,
    async handle({ exchange, respond }, body) {
      const endpoint = withVersion(body.endpoint);
      if (!ENDPOINTS.includes(endpoint)) throw badRequest("endpoint", `expected one of ${ENDPOINTS.join(", ")}`);
      const store = services.files.mayHaveAny ? await services.files.store() : undefined;
      const file = await store?.get({ owner: exchange.caller.id, id: body.input_file_id });
      if (!store || !file)
        throw badRequest("input_file_id", `this key has no file with that id. ${services.files.whyMissing}`);
      exchange.hold(Math.min(file.value.size, 4 * PART_BYTES));
      const lines = linesOf(jsonLines(store.read(file), lineLimit(services, exchange)), openAiBody(endpoint));
      const outputLifeMs = lifeMsOf(services, body.output_expires_after?.seconds);
      const asked = { maker: "openai", endpoint, inputFileId: file.id, metadata: body.metadata, outputLifeMs } as const;
      const creating = createBatch(services, exchange, asked, lines);
      return respond.json(creating.then((batch) => JSON.stringify(FORMATS.openai.batch(batch))));
    },
  });
}

async function find({ files }: Services, { exchange, params }: RouteContext, maker: Maker): Promise<Batch> {
  const ref = { owner: exchange.caller.id, id: params.id as string };
  const mayExist = files.mayHaveAny && ref.id.startsWith(PREFIXES[maker]);
  const batch = mayExist ? await (await files.store()).vault.get<BatchRecord>(ref) : undefined;
  if (batch?.value.slices) return batch;
  throw new GatewayError("not_found", `This key has no batch with that id. ${files.whyMissing}`, { param: "id" });
}

function commonRoutes(services: Services, maker: Maker): Route[] {
  const { files } = services;
  const base = BASES[maker];
  const show = FORMATS[maker].batch;
  const kind = maker === "openai" ? "OpenAI batch" : "Anthropic batch";
  return [
    {
      ...base,
      method: "GET",
      summary: `List ${kind}es`,
      async handle({ exchange, respond }) {
        const vault = files.mayHaveAny ? (await files.store()).vault : undefined;
        const keeps = ({ value }: Batch): boolean => value.slices > 0;
        return respond.value(await listPage(vault, exchange, { prefix: PREFIXES[maker], usualLimit: 20, keeps, show }));
      },
    },
    {
      ...base,
      method: "GET",
      path: `${base.path}/:id`,
      summary: `Describe an ${kind}`,
      handle: async (context) => context.respond.value(show(await find(services, context, maker))),
    },
    {
      ...base,
      method: "POST",
      path: `${base.path}/:id/cancel`,
      summary: `Cancel an ${kind}`,
      async handle(context) {
        const batch = await find(services, context, maker);
        const stopped = await stopBatch((await files.store()).vault, batch, CANCELLED);
        services.wakeBatches();
        return context.respond.value(show(stopped ?? batch));
      },
    },
  ];
}

function anthropicRoutes(services: Services): Route[] {
  const base = BASES.anthropic;

  async function findEnded(context: RouteContext): Promise<[Batch, results: StoredFile | undefined]> {
    const batch = await find(services, context, "anthropic");
    const { endedAt, outputs } = batch.value;
    if (!endedAt) throw new GatewayError("bad_request", "The batch has not ended. Wait for it, or cancel it first.");
    return [batch, await (await services.files.store()).find({ owner: batch.owner, id: outputs?.results ?? "" })];
  }

  return [
    {
      ...base,
      method: "POST",
      summary: "Create an Anthropic batch",
      streamedBody: { "application/json": { schema: Type.Object({ requests: Type.Array(AnthropicLine) }) } },
      async handle({ exchange, respond }) {
        const lines = linesOf(
          listedRequests(arriving(services, exchange), lineLimit(services, exchange)),
          anthropicBody,
        );
        const asked = { maker: "anthropic", endpoint: "/v1/messages", outputLifeMs: lifeMsOf(services, null) } as const;
        return respond.value(FORMATS.anthropic.batch(await createBatch(services, exchange, asked, lines)));
      },
    },
    {
      ...base,
      method: "GET",
      path: `${base.path}/:id/results`,
      summary: "Download an Anthropic batch's results",
      produces: ["application/octet-stream"],
      async handle(context) {
        const [, results] = await findEnded(context);
        if (!results) throw new GatewayError("not_found", "The batch's results have expired.");
        return download(services, context, results);
      },
    },
    {
      ...base,
      method: "DELETE",
      path: `${base.path}/:id`,
      summary: "Delete an Anthropic batch",
      async handle(context) {
        const [batch, results] = await findEnded(context);
        const { vault } = await services.files.store();
        if (results) await vault.remove(results);
        await vault.remove(batch);
        return context.respond.value({ id: batch.id, type: "message_batch_deleted" });
      },
    },
  ];
}
