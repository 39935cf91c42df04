import { Type } from "@sinclair/typebox";
import { clock, isoTime, unixSecs } from "../../core/clock.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { checked, oneOf } from "../../core/schema.ts";
import { eitherError, isAnthropicClient } from "../../http/dialects.ts";
import { type Route, type RouteContext, Upload } from "../../http/route.ts";
import { FILE_PREFIX, type FileDetails, type StoredFile } from "../../stores/files/file-store.ts";
import { madeAt } from "../../stores/files/vault.ts";
import { listPage } from "../shared/listing.ts";
import type { Services } from "../shared/services.ts";
import { download, LifeSecs, lifeMsOf } from "../shared/transfers.ts";
import { receiveForm } from "./upload.ts";

const FieldsSchema = Type.Partial(
  Type.Object({
    purpose: oneOf(["assistants", "batch", "fine-tune", "vision", "user_data", "evals"]),
    "expires_after[anchor]": Type.Literal("created_at"),
    "expires_after[seconds]": LifeSecs,
    expires_in_seconds: LifeSecs,
  }),
);

/** Both makers use these paths. */
export function filesRoutes(services: Services): Route[] {
  const { files } = services;
  const shared = { api: "files", dialect: eitherError };

  async function find({ exchange, params }: RouteContext): Promise<StoredFile> {
    const ref = { owner: exchange.caller.id, id: params.id as string };
    const file = files.mayHaveAny && (await (await files.store()).get(ref));
    if (file) return file;
    throw new GatewayError("not_found", `This key has no file with that id. ${files.whyMissing}`, { param: "id" });
  }

  async function upload({ exchange, respond }: RouteContext): Promise<Response> {
    await exchange.caller.admit?.(exchange, true);
    const { draft, fields, ...labels } = await receiveForm(services, exchange);
    const store = await files.store();
    try {
      const typed = [...fields].map(([name, value]) => [name, name.includes("seconds") ? Number(value) : value]);
      const { purpose = "user_data", ...life } = checked(FieldsSchema, Object.fromEntries(typed));
      const lifeMs = lifeMsOf(services, life["expires_after[seconds]"] ?? life.expires_in_seconds);
      if (exchange.cancelled) throw exchange.cancelled;
      const file = await store.keep(draft, Math.max(madeAt(draft.id) + lifeMs, clock.now()), { ...labels, purpose });
      if (!file) throw new GatewayError("request_timeout", "The file arrives too slowly.");
      return respond.value(shown(file, exchange));
    } catch (error) {
      await store.vault.remove(draft).catch(() => {});
      throw error;
    }
  }

  return [
    {
      ...shared,
      method: "POST",
      path: "/files",
      summary: "Upload a file",
      streamedBody: { "multipart/form-data": { schema: Type.Object({ file: Upload, ...FieldsSchema.properties }) } },
      handle: upload,
    },
    {
      ...shared,
      method: "GET",
      path: "/files",
      summary: "List files",
      async handle({ exchange, respond }) {
        const page = listPage(files.mayHaveAny ? (await files.store()).vault : undefined, exchange, {
          prefix: FILE_PREFIX,
          usualLimit: isAnthropicClient(exchange.request) ? 20 : 10_000,
          keeps: isWanted,
          show: (file) => shown(file, exchange),
        });
        return respond.value(await page);
      },
    },
    {
      ...shared,
      method: "GET",
      path: "/files/:id",
      summary: "Describe a file",
      handle: async (context) => context.respond.value(shown(await find(context), context.exchange)),
    },
    {
      ...shared,
      method: "GET",
      path: "/files/:id/content",
      summary: "Download a file",
      produces: ["application/octet-stream"],
      handle: async (context) => download(services, context, await find(context)),
    },
    {
      ...shared,
      method: "DELETE",
      path: "/files/:id",
      summary: "Delete a file",
      async handle(context) {
        const file = await find(context);
        await (await files.store()).vault.remove(file);
        const isAnthropic = isAnthropicClient(context.exchange.request);
        return context.respond.value({
          id: file.id,
          ...(isAnthropic ? { type: "file_deleted" } : { object: "file", deleted: true }),
        });
      },
    },
  ];
}

function isWanted({ id, value: { details } }: StoredFile, query: URLSearchParams): boolean {
  const ids = [...query.getAll("ids"), ...query.getAll("ids[]")];
  if (!details || (ids.length > 0 && !ids.includes(id))) return false;
  return (query.get("purpose") || details.purpose) === details.purpose;
}

function shown({ id, expiresAt, value }: StoredFile, { request }: Exchange): { id: string; [field: string]: unknown } {
  const { filename, mediaType, purpose } = value.details as FileDetails;
  const times = (write: (ms: number) => unknown): object => ({
    created_at: write(madeAt(id)),
    expires_at: write(expiresAt),
  });
  return isAnthropicClient(request)
    ? {
        id,
        type: "file",
        filename,
        mime_type: mediaType,
        size_bytes: value.size,
        ...times(isoTime),
        downloadable: true,
      }
    : { id, object: "file", filename, purpose, bytes: value.size, ...times(unixSecs), status: "processed" };
}
