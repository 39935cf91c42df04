import { eachAtOnce } from "../../core/at-once.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import type { Attachment, Block, Conversation, Media } from "../conversation.ts";
import { newestContent, noteFor } from "./attachments.ts";
import { fitImage, type ImageHeader, MAX_PIXELS, needsFitting } from "./images.ts";
import { recognise } from "./recognise.ts";

/** Small files can hold many pixels, and each megapixel takes some hundredths of a second to scale. */
const MAX_MEGAPIXELS_TO_FIT = 1000;

export type Download = Pick<Attachment, "base64" | "mediaType" | "nameInUrl" | "problem">;
export type FetchLink = (url: string) => Promise<Download>;
/** Whether a guardrail may come to judge the request. It is asked only if an image must be changed. */
export type IsGuarded = () => Promise<boolean>;

const MAX_URLS = 100;
/** Links are fetched this many at a time. */
const AT_ONCE = 4;

interface Pending {
  block: Block;
  attachment: Attachment;
  isNewest: boolean;
  header?: ImageHeader;
}

/**
 * Turns each attachment of a newly decoded conversation into media that Bedrock takes, or into a note. Returns no
 * promise if there is none.
 */
export function loadAttachments(
  { system, messages }: Conversation,
  exchange: Exchange,
  fetcher: () => FetchLink,
  isGuarded: IsGuarded,
): Promise<void> | undefined {
  const all: Pending[] = [];
  const newest = exchange.line?.isAnswered ? undefined : newestContent(messages);
  collect(system, false, all);
  for (const { content } of messages) collect(content, content === newest, all);
  return all.length > 0 ? load(all, exchange, fetcher, isGuarded) : undefined;
}

function collect(blocks: Block[], isNewest: boolean, all: Pending[]): void {
  for (const block of blocks) {
    if (block.text !== undefined) continue;
    if (block.toolResult) collect(block.toolResult.content, false, all);
    else if (block.attachment) all.push({ block, attachment: block.attachment, isNewest });
  }
}

async function load(all: Pending[], exchange: Exchange, fetcher: () => FetchLink, isGuarded: IsGuarded): Promise<void> {
  const links = all.filter(({ attachment }) => attachment.url);
  if (links.length > 0) await download(links, fetcher());
  for (const pending of all) {
    if (exchange.cancelled) throw exchange.cancelled;
    await read(pending);
  }
  await fitImages(all, exchange, isGuarded);
}

/** The latest go first, so that old links cannot use up the time and bytes that the request has. */
async function download(links: Pending[], fetchLink: FetchLink): Promise<void> {
  const newest = links.filter(({ isNewest }) => isNewest);
  const earlier = links.filter(({ isNewest }) => !isNewest);
  const latestFirst = [...earlier, ...newest].reverse();
  const allowed = new Set([...new Set(latestFirst.map(({ attachment }) => attachment.url))].slice(0, MAX_URLS));
  for (const link of latestFirst)
    if (!allowed.has(link.attachment.url)) settle(link, { problem: `a request may name at most ${MAX_URLS} URLs` });
  for (const group of [newest, earlier]) {
    const due = group.filter(({ attachment }) => !attachment.problem).reverse();
    await eachAtOnce(due, AT_ONCE, async (link) => settle(link, await fetchLink(link.attachment.url as string)));
  }
}

function settle(link: Pending, download: Download): void {
  Object.assign(link.attachment, download);
  if (download.problem && link.isNewest) leaveOut(link, download.problem);
}

async function read(pending: Pending): Promise<void> {
  const { block, attachment } = pending;
  const { base64 = "", problem } = attachment;
  delete block.attachment;
  const found = problem ? { problem } : await recognise(base64, attachment);
  if ("problem" in found) return leaveOut(pending, found.problem);
  Object.assign(block, found.block);
  pending.header = found.header;
}

async function fitImages(all: Pending[], exchange: Exchange, isGuarded: IsGuarded): Promise<void> {
  // Bedrock counts documents with images.
  const count = all.filter(({ block }) => block.image ?? block.document?.source.bytes).length;
  const unfit = all.filter(
    ({ block, attachment, header }) => block.image && !attachment.keepsSize && needsFitting(block.image, header, count),
  );
  const sizes = unfit.map(({ header }) => (header ? header.width * header.height : 0));
  if (sizes.reduce((sum, pixels) => (pixels > MAX_PIXELS ? sum : sum + pixels), 0) > MAX_MEGAPIXELS_TO_FIT * 1e6) {
    const problem = `The images that must be scaled down hold more than ${MAX_MEGAPIXELS_TO_FIT} megapixels.`;
    throw new GatewayError("context_length_exceeded", problem);
  }
  const isJudged = unfit.length > 0 && (await isGuarded());
  for (const pending of unfit) {
    if (exchange.cancelled) throw exchange.cancelled;
    const { block } = pending;
    block.image = await fitImage(block.image as Media, isJudged);
    if (block.image) exchange.hold(block.image.source.bytes?.length ?? 0);
    else leaveOut(pending, "the image could not be scaled down or converted: it is damaged, or over 64 megapixels");
  }
}

/** The note does not give the problem, since that of a dead link may change from turn to turn. */
function leaveOut({ block, attachment, isNewest }: Pending, problem: string): void {
  const { param, kind, name, nameInUrl, url, base64, code = "bad_request" } = attachment;
  if (isNewest) throw new GatewayError(code, `${param}: ${problem}`, { param });
  block.text = noteFor(kind, name ?? nameInUrl, `it could not be ${url && base64 === undefined ? "fetched" : "read"}`);
  block.original = block.fileName = undefined;
}
