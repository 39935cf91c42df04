import type { Settings } from "../../config/settings.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { readCounting } from "../../core/read-counting.ts";
import { urlHost } from "../../core/url-host.ts";
import type { Conversation } from "../conversation.ts";
import type { KeyFiles } from "./key-files.ts";
import type { IsGuarded } from "./load.ts";
import { type Download, type FetchLink, loadAttachments } from "./load.ts";

const MAX_REDIRECTS = 5;

/** Before its id, makes a link of an uploaded file. No URL of a client's begins so. */
export const STORED_FILE = "stored:";

export interface Network {
  resolve(hostname: string): Promise<string[]>;
  mayConnect(address: string): boolean;
}

/** Like the resolver below, it loads late, since most gateways never fetch a link. */
const ipLibrary = (): typeof import("ipaddr.js") => require("ipaddr.js");

/** Public addresses only. `process` unwraps an IPv4 address written as IPv6; other tunnels have ranges of their own. */
export const PUBLIC_NETWORK: Network = {
  async resolve(hostname: string): Promise<string[]> {
    const { lookup } = await import("node:dns/promises");
    return (await lookup(hostname, { all: true, order: "ipv4first" })).map(({ address }) => address);
  },
  mayConnect(address: string): boolean {
    const ipaddr = ipLibrary();
    const parsed = ipaddr.process(address);
    return parsed.range() === "unicast" && (parsed.kind() === "ipv4" || parsed.match(ipaddr.parseCIDR("2000::/3")));
  },
};

/** Fetches the images and files that a request names by URL or by id, which Bedrock does not do. */
export class Downloads {
  constructor(
    private readonly settings: Settings,
    private readonly network: Network = PUBLIC_NETWORK,
  ) {}

  /** Fetches, recognises and fits a conversation's attachments. Returns no promise if there are none. */
  fill(
    conversation: Conversation,
    exchange: Exchange,
    files: KeyFiles,
    isGuarded: IsGuarded,
  ): Promise<void> | undefined {
    return loadAttachments(conversation, exchange, () => this.#fetcher(exchange, files), isGuarded);
  }

  /** For all of one request's URLs, which share one deadline and one body's worth of bytes. */
  #fetcher(exchange: Exchange, files: KeyFiles): FetchLink {
    const { ENABLE_URL_FETCH, URL_FETCH_TIMEOUT_SECS, MAX_BODY_SIZE_MB } = this.settings;
    if (exchange.line?.isAnswered) return async () => ({ problem: "is no longer needed" });
    const { signal, aborted } = deadline(exchange, URL_FETCH_TIMEOUT_SECS);
    let bytesLeft = MAX_BODY_SIZE_MB * 2 ** 20;
    const count = (bytes: number): void => {
      bytesLeft -= bytes;
      if (bytesLeft < 0) throw new DeadLink(`the linked files exceed ${MAX_BODY_SIZE_MB} MB`);
      exchange.hold(bytes);
    };
    const stored = async (id: string): Promise<Download> => {
      const file = await files.read(exchange.caller, id, count);
      if (!file) return { problem: "this key has no file with that file_id; it may have expired" };
      return { base64: file.bytes.toString("base64"), mediaType: file.mediaType, nameInUrl: file.filename };
    };
    const started = new Map<string, Promise<Download>>();
    const fetchOnce = async (url: string): Promise<Download> => {
      const earlier = started.get(url);
      if (earlier) {
        const download = await earlier;
        // A file that is linked many times is sent as many times.
        count(download.base64?.length ?? 0);
        return download;
      }
      const isStored = url.startsWith(STORED_FILE);
      if (!isStored && !ENABLE_URL_FETCH) throw new DeadLink("this gateway does not fetch URLs; send the file itself");
      if (!isStored) signal.throwIfAborted();
      count(0);
      const download = isStored
        ? stored(url.slice(STORED_FILE.length))
        : Promise.race([this.#fetch(url, signal, count), aborted]);
      started.set(url, download);
      return download;
    };
    return (url) => fetchOnce(url).catch((thrown: Error) => ({ problem: problemOf(thrown, exchange) }));
  }

  async #fetch(first: string, signal: AbortSignal, count: (bytes: number) => void): Promise<Download> {
    let url = new URL(first);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await this.#connect(url, signal);
      const location = response.status >= 300 && response.status < 400 && response.headers.get("location");
      if (location || !response.ok) await response.body?.cancel();
      if (location) url = new URL(location, url);
      else if (!response.ok) throw new DeadLink(`${url.host} answered ${response.status} for a linked file`);
      else {
        const bytes = await readCounting(response, count);
        return {
          base64: bytes.toString("base64"),
          mediaType: response.headers.get("content-type") ?? undefined,
        };
      }
    }
    throw new DeadLink(`a linked file redirects more than ${MAX_REDIRECTS} times`);
  }

  /** Connects to the very address that was checked, so a second DNS answer cannot change it. */
  async #connect(url: URL, signal: AbortSignal): Promise<Response> {
    if (url.protocol !== "http:" && url.protocol !== "https:")
      throw new DeadLink("a linked file must be on http or https");
    const hostname = url.hostname.replace(/^\[|\]$/g, "");
    const isLiteral = ipLibrary().isValid(hostname);
    const addresses = isLiteral ? [hostname] : await this.network.resolve(hostname).catch(() => []);
    const [address] = addresses;
    // One message for both, so that a client cannot probe for internal names.
    if (!address || !addresses.every(this.network.mayConnect))
      throw new DeadLink(`${url.hostname} has no public address`);
    const host = urlHost(address);
    return fetch(`${url.protocol}//${host}${url.port && `:${url.port}`}${url.pathname}${url.search}`, {
      headers: { host: url.host, "user-agent": "bedrock-gateway" },
      tls: isLiteral ? undefined : { serverName: hostname },
      proxy: false,
      redirect: "manual",
      keepalive: false,
      signal,
    });
  }
}

/**
 * `aborted` also ends the wait for a name lookup, which takes no signal. A function of its own, so that these
 * listeners, which outlive the downloads, do not keep their bytes alive.
 */
function deadline(exchange: Exchange, seconds: number): { signal: AbortSignal; aborted: Promise<never> } {
  const cancel = new AbortController();
  exchange.onCancel((reason) => cancel.abort(reason));
  const signal = AbortSignal.any([cancel.signal, AbortSignal.timeout(Math.ceil(seconds * 1000))]);
  const aborted = new Promise<never>((_, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    if (signal.aborted) reject(signal.reason);
  });
  // It may come when no download is waiting.
  aborted.catch(() => {});
  return { signal, aborted };
}

class DeadLink extends Error {}

/** Throws on what is no fault of the link, such as a gateway that is out of memory. */
function problemOf(thrown: Error, exchange: Exchange): string {
  if (exchange.cancelled || thrown instanceof GatewayError) throw exchange.cancelled ?? thrown;
  if (thrown instanceof DeadLink) return thrown.message;
  return `a linked file ${thrown.name === "TimeoutError" ? "took too long to fetch" : "could not be fetched"}`;
}
