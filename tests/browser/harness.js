// The real binary, built by `cargo test`, and a headless Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const BINARY = path.resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug/stocklock");

export function launchBrowser() {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const onPath = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => folders.map((folder) => path.join(folder, name)))
    .find(existsSync);
  const executablePath = process.env.CHROMIUM ?? onPath;
  return chromium.launch(executablePath ? { executablePath } : { channel: "chrome" });
}

export class Service {
  url = "";

  /** Starts `stocklock dev` on a temporary folder. */
  static async dev() {
    const folder = mkdtempSync(path.join(tmpdir(), "stocklock-"));
    chmodSync(folder, 0o711);
    return new Service(folder, ["dev", "--data-dir", folder], {}).ready();
  }

  /**
   * Starts `stocklock serve` on the Postgres and Redis of this `dev`.
   * @param {Record<string, string>} settings
   */
  serve(settings) {
    const read = (/** @type {string} */ file) => readFileSync(path.join(this.folder, file), "utf8");
    const postgresPort = read("postgres/data/postmaster.pid").split("\n")[3];
    const redisPort = read("redis/redis.conf").match(/^port (\d+)/m)?.[1];
    return new Service(this.folder, ["serve"], {
      DATABASE_URL: `postgres://stocklock:${read("postgres/password")}@127.0.0.1:${postgresPort}/stocklock`,
      REDIS_URL: `redis://:${read("redis/password")}@127.0.0.1:${redisPort}`,
      ...settings,
    }).ready();
  }

  /**
   * @param {string} folder
   * @param {string[]} args
   * @param {Record<string, string>} settings
   */
  constructor(folder, args, settings) {
    const { PATH, HOME, XDG_DATA_HOME } = process.env;
    const defaults = { STOCKLOCK_LISTEN: "127.0.0.1:0", STOCKLOCK_LOG: "error", STOCKLOCK_DRAIN_SECONDS: "0" };
    const env = { PATH, HOME, XDG_DATA_HOME, ...defaults, ...settings };
    this.folder = folder;
    this.child = spawn(BINARY, args, { cwd: folder, env, stdio: ["ignore", "pipe", "inherit"] });
    this.ended = once(this.child, "exit");
    process.once("exit", () => this.child.kill("SIGKILL"));
  }

  async ready() {
    for await (const line of createInterface(this.child.stdout)) {
      this.url = line.replace("Listening on ", "");
      return this;
    }
    throw new Error("the service did not start");
  }

  async stop() {
    this.child.kill();
    await this.ended;
  }

  async destroy() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }

  /**
   * A GET, or a POST of JSON or CSV.
   * @param {string} route
   * @param {object | string} [body]
   */
  async call(route, body) {
    const isCsv = typeof body === "string";
    const response = await fetch(this.url + route, {
      method: body ? "POST" : "GET",
      headers: {
        "Content-Type": isCsv ? "text/csv" : "application/json",
        "Idempotency-Key": crypto.randomUUID(),
      },
      body: isCsv ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, text);
    return JSON.parse(text);
  }
}
