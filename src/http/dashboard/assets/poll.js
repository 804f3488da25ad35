import { messageOf, setText } from "./dom.js";

/**
 * Loads and shows something again and again while the tab is visible. A slow service is asked less
 * often, because the next load waits for the last.
 * @template T
 */
export class Poll {
  /** Tells the latest load from those that it has overtaken. */
  #turn = 0;
  #timer = 0;

  /**
   * @param {() => Promise<T>} load
   * @param {(data: T) => void} show
   * @param {string | ((error: unknown) => void)} onError A handler, or the id of a message.
   */
  constructor(load, show, onError, intervalMs = 1000) {
    this.intervalMs = intervalMs;
    this.load = load;
    this.show = show;
    this.onError = onError;
  }

  /** Loads now, and from now on. */
  async start() {
    this.stop();
    const turn = this.#turn;
    try {
      if (!document.hidden) await this.#refresh(turn);
    } catch (error) {
      if (turn === this.#turn) this.#report(error);
    }
    if (turn === this.#turn) this.#timer = window.setTimeout(() => this.start(), this.intervalMs);
  }

  stop() {
    this.#turn += 1;
    clearTimeout(this.#timer);
  }

  /** @param {number} turn */
  async #refresh(turn) {
    const data = await this.load();
    if (turn !== this.#turn) return;
    if (typeof this.onError === "string") setText(this.onError, "");
    this.show(data);
  }

  /** @param {unknown} error */
  #report(error) {
    if (typeof this.onError === "string")
      setText(this.onError, `Not updated: ${messageOf(error)}.`);
    else this.onError(error);
  }
}
