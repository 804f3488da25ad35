// Reads the Prometheus text of one instance.

/** Results that are the service's failure, not an answer about stock. */
const ERRORS = ["overloaded", "unavailable", "outcome_unknown", "internal_error"];

export class Sample {
  /** @param {string} text */
  constructor(text) {
    this.at = Date.now() / 1000;
    this.series = Array.from(text.matchAll(/^stocklock_(\w+)(?:\{(.*)\})? (\S+)$/gm), (match) => ({
      name: match[1],
      labels: Object.fromEntries(
        Array.from((match[2] ?? "").matchAll(/(\w+)="([^"]*)"/g), (label) => label.slice(1)),
      ),
      value: Number(match[3]),
    }));
    const placed = (/** @type {(result: string) => boolean} */ wanted) =>
      this.sum("commands_total", ({ command, result }) => command === "place" && wanted(result));
    this.orders = placed((result) => result === "ok");
    this.refusals = placed((result) => !["ok", "replayed", ...ERRORS].includes(result));
    // A batch answers 200 even if all its orders fail, and a failed read is no command.
    this.failedWrites = this.sum("commands_total", ({ result }) => ERRORS.includes(result));
    this.failedAnswers = this.sum("http_responses_total", ({ status }) => status === "5xx");
  }

  /**
   * @param {string} name
   * @param {(labels: Record<string, string>) => boolean} [wanted]
   */
  sum(name, wanted = () => true) {
    return this.series
      .filter((series) => series.name === name && wanted(series.labels))
      .reduce((sum, series) => sum + series.value, 0);
  }

  /**
   * @param {Sample} earlier
   * @param {string} name
   */
  growthSince(earlier, name) {
    return this.sum(name) - earlier.sum(name);
  }

  /**
   * Estimates a quantile of write latency in seconds, as Prometheus does; null without writes.
   * @param {Sample} earlier
   * @param {number} quantile
   */
  latencySince(earlier, quantile) {
    const rank = quantile * this.growthSince(earlier, "command_duration_seconds_count");
    if (rank <= 0) return null;
    let below = { bound: 0, count: 0 };
    for (const { name, labels, value } of this.series) {
      if (name !== "command_duration_seconds_bucket" || labels.le === "+Inf") continue;
      const bound = Number(labels.le);
      const count = value - earlier.sum(name, ({ le }) => le === labels.le);
      if (count >= rank) {
        return below.bound + ((bound - below.bound) * (rank - below.count)) / (count - below.count);
      }
      below = { bound, count };
    }
    return below.bound;
  }
}
