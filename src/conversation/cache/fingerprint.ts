import { Checksums, mix } from "../../json/checksum.ts";
import type { Block, Message, Tool } from "../conversation.ts";
import { mediaOf } from "../media/formats.ts";
import { MEDIA_TOKENS } from "../tokens.ts";

/** A prompt in the order in which Bedrock caches it. */
export interface Prompt {
  tools: Tool[];
  system: Block[];
  messages: Message[];
}

/** What Bedrock's cache depends on besides the prompt, each as JSON. */
export interface Setting {
  model: string;
  effort: unknown;
  /** A forced tool, and the format of the output. */
  toolUse: unknown;
}

/**
 * All that is kept of a prompt: hashes, from which no text can be had. A prompt is counted in blocks, and all its
 * tools together are the first. A wrong match can only misplace a cache point of the same key.
 */
export interface Fingerprint {
  /** Of the prompt up to the end of each block. */
  chain: Int32Array;
  /** The blocks before the first message. */
  head: number;
  replies: number;
  /** Each of these by itself, to tell which one changed. The opening is the first message. */
  effort: number;
  tools: number;
  system: number;
  opening: number;
}

/** What is needed of a prompt only until its call has ended. */
export interface Outline {
  print: Fingerprint;
  /** About the bytes up to the end of each block. */
  sizes: Uint32Array;
  /** The blocks before each of the model's replies, which is where each earlier request ended. */
  requestEnds: number[];
  /** Of the last few messages, the latest first. */
  landmarks: Landmark[];
}

/** The end of a message. Its hash stays the same when something before it changes. */
export interface Landmark {
  hash: number;
  end: number;
}

/** Covers the turns that several other processes may have served in between. */
const LANDMARKS = 16;
/** Any conversation may have an exchange as short as "Done." and "Go on". */
const TELLING_BYTES = 100;
const MEDIA_BYTES = 4 * MEDIA_TOKENS;
const ROLES = { user: 1, assistant: 2, system: 3 };

const hashOfJson = (value: unknown): number => new Checksums().whole(value);

/** Hashes blocks where they lie, so that long text stays unread. */
class Hasher extends Checksums {
  tool({ toolSpec, systemTool, original }: Tool): number {
    // A deferred tool is no part of the prefix.
    if (original?.defer_loading) return 0;
    if (!toolSpec) return this.whole(systemTool ?? { ...original, cache_control: undefined });
    const { name, description = "", inputSchema, strict } = toolSpec;
    return mix(mix(Bun.hash.crc32(name, strict ? 1 : 0), this.text(description)), this.whole(inputSchema.json));
  }

  block(block: Block): number {
    const { text, toolUse, toolResult, reasoningContent } = block;
    if (text !== undefined) return this.text(text);
    if (toolUse)
      return mix(Bun.hash.crc32(toolUse.toolUseId, Bun.hash.crc32(toolUse.name)), this.piecewise(toolUse.input));
    if (toolResult) {
      let hash = Bun.hash.crc32(toolResult.toolUseId, toolResult.status ? 1 : 0);
      for (const part of toolResult.content) hash = mix(hash, this.block(part));
      return hash;
    }
    if (reasoningContent) {
      const { reasoningText, redactedContent = "" } = reasoningContent;
      if (!reasoningText) return Bun.hash.crc32(redactedContent);
      const shown = this.text(reasoningText.text);
      // A signature is no part of the prompt's size.
      return reasoningText.signature ? new Checksums().text(reasoningText.signature) : shown;
    }
    const source = mediaOf(block)?.source;
    if (source?.text) return ~this.text(source.text);
    if (!source?.bytes) return this.whole({ ...block, cache: undefined, original: undefined });
    this.bytes += MEDIA_BYTES;
    // Base64 needs no escapes, so both forms of it have the same bytes.
    return Bun.hash.crc32(typeof source.bytes === "string" ? source.bytes : source.bytes.bytes);
  }
}

export function outlineOf({ tools, system, messages }: Prompt, setting: Setting): Outline {
  const head = 1 + system.length;
  const length = messages.reduce((sum, { content }) => sum + content.length, head);
  const [chain, sizes] = [new Int32Array(length), new Uint32Array(length)];
  const hasher = new Hasher();
  const toolUse = hashOfJson(setting.toolUse);
  const toolList = tools.map((tool) => hasher.tool(tool)).reduce((hash, own) => (own ? mix(hash, own) : hash), 0);
  const print = {
    chain,
    head,
    replies: 0,
    effort: hashOfJson(setting.effort),
    tools: mix(toolList, toolUse),
    system: 0,
    opening: 1,
  };
  let hash = mix(hashOfJson(setting.model), print.effort);
  let at = 0;
  const extend = (own: number): void => {
    hash = mix(hash, own);
    chain[at] = hash;
    sizes[at++] = hasher.bytes;
  };
  extend(toolList);
  for (const block of system) {
    const own = hasher.block(block);
    print.system = mix(print.system, own);
    extend(own);
  }
  hash = mix(hash, toolUse);
  const requestEnds: number[] = [];
  const landmarks: Landmark[] = [];
  let [last, lastTwo] = [0, 0];
  for (const [index, { role, content }] of messages.entries()) {
    if (role === "assistant" && index < messages.length - 1) requestEnds.push(at);
    hash = mix(hash, ROLES[role]);
    for (const block of content) {
      const own = hasher.block(block);
      lastTwo = mix(mix(last, 0), own);
      last = own;
      if (index === 0) print.opening = mix(print.opening, own);
      extend(own);
    }
    if (index < messages.length - LANDMARKS) continue;
    const isTelling = hasher.bytes - (sizes[Math.max(head, at - 2) - 1] as number) >= TELLING_BYTES;
    landmarks.unshift({ hash: isTelling ? lastTwo : mix(lastTwo, print.opening), end: at });
  }
  print.replies = requestEnds.length;
  return { print, sizes, requestEnds, landmarks };
}

/** How many blocks two prompts have in common. */
export function commonLength({ chain: a }: Fingerprint, { chain: b }: Fingerprint): number {
  let length = Math.min(a.length, b.length);
  while (length > 0 && a[length - 1] !== b[length - 1]) length--;
  return length;
}
