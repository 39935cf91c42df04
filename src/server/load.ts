import type { Settings } from "../config/settings.ts";
import { GatewayError } from "../conversation/errors.ts";
import type { Exchange, ExchangeObserver } from "../inference/exchange.ts";

/** What is in flight, and the limits on it. */
export class Load implements ExchangeObserver {
  /** Each open exchange, with the bytes of request that it holds. */
  readonly #open = new Map<Exchange, number>();
  #bufferedBytes = 0;
  draining = false;

  constructor(private readonly settings: Settings) {}

  get openCount(): number {
    return this.#open.size;
  }

  get exchanges(): Exchange[] {
    return [...this.#open.keys()];
  }

  admit(exchange: Exchange): void {
    if (this.#open.size >= this.settings.MAX_CONCURRENT_REQUESTS) throw overloaded("MAX_CONCURRENT_REQUESTS");
    this.#open.set(exchange, 0);
  }

  readonly hold = (exchange: Exchange, bytes: number): void => {
    const held = this.#open.get(exchange);
    if (held === undefined) return;
    if (this.#bufferedBytes + bytes > this.settings.MAX_BUFFERED_MB * 2 ** 20) throw overloaded("MAX_BUFFERED_MB");
    this.#bufferedBytes += bytes;
    this.#open.set(exchange, held + bytes);
  };

  /** Once output has left there is no retry, so the request is let go. */
  firstOutput(exchange: Exchange): void {
    this.hold(exchange, -(this.#open.get(exchange) ?? 0));
  }

  ended(exchange: Exchange): void {
    this.#bufferedBytes -= this.#open.get(exchange) ?? 0;
    this.#open.delete(exchange);
  }
}

function overloaded(limit: string): GatewayError {
  return new GatewayError("server_is_overloaded", `The gateway is at its ${limit} limit. Try again shortly.`);
}
