import type { Download, Downloads } from "../../inference/downloads.ts";
import type { Exchange } from "../../inference/exchange.ts";
import { type NativeBlock, type NativeRequest, type NativeSource, partsOf } from "../../policy/native/request.ts";

/** Replaces each web URL in a newly decoded request by its bytes. Returns no promise if there is none. */
export function fillLinkedSources(
  { system, messages }: NativeRequest,
  downloads: Downloads,
  exchange: Exchange,
): Promise<void> | undefined {
  const linked: NativeBlock[] = [];
  collectLinked(system, linked);
  for (const { content } of messages) collectLinked(content, linked);
  if (linked.length === 0) return undefined;
  return downloads.fetchAll(linked.map(urlOf), exchange).then((fetched) => {
    for (const block of linked) {
      const { base64, mediaType } = fetched.get(urlOf(block)) as Download;
      block.source = { type: "base64", media_type: mediaType, data: base64 };
    }
  });
}

function urlOf({ source }: NativeBlock): string {
  return (source as NativeSource | undefined)?.url ?? "";
}

function collectLinked(blocks: NativeBlock[], linked: NativeBlock[]): void {
  for (const block of blocks) {
    if (block.type === "tool_result") collectLinked(partsOf(block), linked);
    else if ((block.type === "image" || block.type === "document") && /^https?:/i.test(urlOf(block)))
      linked.push(block);
  }
}
