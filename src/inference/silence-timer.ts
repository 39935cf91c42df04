/** Calls `onSilence` each time that `ms` pass without a `touch`. For every token, that is cheaper than refreshing a timer. */
export class SilenceTimer {
  #touchedAt = performance.now();
  #timer: Timer;

  constructor(
    private readonly ms: number,
    private readonly onSilence: () => void,
  ) {
    this.#timer = this.#checkIn(ms);
  }

  touch(): void {
    this.#touchedAt = performance.now();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #checkIn(ms: number): Timer {
    return setTimeout(() => {
      const left = Math.round(this.#touchedAt + this.ms - performance.now());
      this.#timer = this.#checkIn(left > 0 ? left : this.ms);
      if (left <= 0) this.onSilence();
    }, ms);
  }
}
