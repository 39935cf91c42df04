import { Kind } from "./kind.ts";
import type { Home, Turn } from "./turn.ts";

const MAX_BYTES = 32 * 2 ** 20;
/** Measured on the heap, with their places in maps that have just grown. */
const KIND_BYTES = 1500;
const TURN_BYTES = 900;
const HOME_BYTES = 350;
const ANCHOR_BYTES = 56;
const KEY_BYTES = 1200 + KIND_BYTES;

interface Holding {
  index: Map<number, object>;
  anchors: number[];
  /** How many of them no later thing has taken over. */
  reached: number;
  /** Counted in things held. */
  since: number;
  /** Under this, a turn is its conversation's home too. */
  conversation: number | undefined;
  bytes: number;
}

/** What is remembered of one key's traffic. Each thing is found by hashes, its anchors, and the oldest goes first. */
export class KeyMemory {
  readonly traffic = new Kind();
  readonly kinds = new Map<number, Kind>();
  /** By the hash of a prefix, and by landmark. */
  readonly turns = new Map<number, Turn>();
  /** By the hash that every process works out for a conversation. */
  readonly homes = new Map<number, Home>();
  bytes = KEY_BYTES;
  readonly #held = new Map<object, Holding>();
  #holds = 0;

  constructor(private readonly onChange: (memory: KeyMemory, bytes: number) => void) {}

  /** The kind of a prefix, which is made if it is new. */
  openKind(prefix: number, wider: Kind): Kind {
    const kind = this.kinds.get(prefix) ?? new Kind(wider);
    // A map keeps a trace of each deleted entry, so moving a busy kind to the end on every call would slow its lookups.
    const since = this.#held.get(kind)?.since;
    if (since === undefined || this.#holds - since > this.#held.size >> 3)
      this.#hold(kind, this.kinds, [prefix], KIND_BYTES);
    return kind;
  }

  keepTurn(turn: Turn, anchors: number[], conversation: number | undefined): void {
    if (conversation !== undefined) this.homes.set(conversation, turn);
    this.#hold(turn, this.turns, anchors, TURN_BYTES + turn.print.chain.byteLength, conversation);
  }

  keepHome(home: Home, conversation: number): void {
    this.#hold(home, this.homes, [conversation], HOME_BYTES);
  }

  drop(thing: object): void {
    const holding = this.#held.get(thing);
    if (!holding) return;
    this.#held.delete(thing);
    const { index, anchors, conversation } = holding;
    for (const anchor of anchors) if (index.get(anchor) === thing) index.delete(anchor);
    if (conversation !== undefined && this.homes.get(conversation) === thing) this.homes.delete(conversation);
    this.#grow(-holding.bytes);
  }

  /** Returns false if it held nothing more. */
  dropOldest(bytes: number): boolean {
    const goal = this.bytes - bytes;
    for (const thing of this.#held.keys()) {
      this.drop(thing);
      if (this.bytes <= goal) break;
    }
    return this.#held.size > 0;
  }

  #hold(thing: object, index: Holding["index"], anchors: number[], ownBytes: number, conversation?: number): void {
    this.drop(thing);
    const bytes = ownBytes + anchors.length * ANCHOR_BYTES;
    this.#held.set(thing, { index, anchors, reached: anchors.length, since: this.#holds++, conversation, bytes });
    for (const anchor of anchors) {
      const earlier = index.get(anchor);
      index.set(anchor, thing);
      if (earlier) this.#loseAnchor(earlier, index);
    }
    this.#grow(bytes);
  }

  /** What nothing leads to any more, such as a request that was sent again, takes no room. */
  #loseAnchor(thing: object, index: Holding["index"]): void {
    const holding = this.#held.get(thing);
    // A turn's place among the homes is not one of its anchors.
    if (holding?.index === index) holding.reached--;
    if (!holding || holding.reached > 0) return;
    if (holding.conversation === undefined || this.homes.get(holding.conversation) !== thing) this.drop(thing);
  }

  #grow(bytes: number): void {
    this.bytes += bytes;
    this.onChange(this, bytes);
  }
}

/** Remembers conversations by their fingerprints, apart for each key. When it is full, the key with the most loses some. */
export class Memory {
  readonly #keys = new Map<string, KeyMemory>();
  #bytes = 0;

  constructor(private readonly maxBytes = MAX_BYTES) {}

  get bytes(): number {
    return this.#bytes;
  }

  of(key: string): KeyMemory {
    const known = this.#keys.get(key);
    if (known) return known;
    const memory = new KeyMemory((changed, bytes) => {
      if (this.#keys.get(key) === changed) this.#grow(bytes);
    });
    this.#grow(memory.bytes);
    this.#keys.set(key, memory);
    return memory;
  }

  #grow(bytes: number): void {
    this.#bytes += bytes;
    if (bytes < 0 || this.#bytes <= this.maxBytes) return;
    // Room is made for many requests at once, since it takes a look at every key.
    const largest = [...this.#keys].sort(([, a], [, b]) => b.bytes - a.bytes);
    for (const [at, [key, memory]] of largest.entries()) {
      const excess = this.#bytes - 0.98 * this.maxBytes;
      if (excess <= 0) return;
      const lead = memory.bytes - (largest[at + 1]?.[1].bytes ?? 0);
      if (memory.dropOldest(Math.min(excess, Math.max(lead, memory.bytes / 8)))) continue;
      this.#keys.delete(key);
      this.#bytes -= memory.bytes;
    }
  }
}
