// The real binary, built by `cargo test`, and a headless Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import net from "node:net";
import { pipeline } from "node:stream";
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

/**
 * Serves on loopback until the test ends.
 * @param {import("node:test").TestContext} test
 * @param {import("node:http").RequestListener} handler
 */
export async function listen(test, handler) {
  const server = createServer(handler);
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await portOf(server)}`;
}

/**
 * Passes connections on to a port on loopback, and can end those that are open.
 * @param {import("node:test").TestContext} test
 * @param {number} port
 */
export async function relay(test, port) {
  /** @type {net.Socket[]} */
  const sockets = [];
  const server = net.createServer((socket) => {
    sockets.push(socket);
    pipeline(socket, net.connect(port, "127.0.0.1"), socket, () => socket.destroy());
  });
  test.after(() => server.close());
  return { port: await portOf(server), disconnect: () => sockets.forEach((it) => it.destroy()) };
}

/** @param {net.Server} server */
async function portOf(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {net.AddressInfo} */ (server.address()).port;
}

export class Service {
  url = "";

  /** Starts `stocklock dev` on a temporary folder. */
  static async dev() {
    const folder = mkdtempSync(path.join(tmpdir(), "stocklock-"));
    chmodSync(folder, 0o711);
    const settings = { STOCKLOCK_WEBHOOK_ATTEMPTS: "1" };
    return new Service(folder, ["dev", "--data-dir", folder], settings).ready();
  }

  /** @param {string} file */
  read(file) {
    return readFileSync(path.join(this.folder, file), "utf8");
  }

  get postgresPort() {
    return Number(this.read("postgres/data/postmaster.pid").split("\n")[3]);
  }

  /**
   * Starts `stocklock serve` on the Postgres and Redis of this `dev`.
   * @param {Record<string, string>} settings
   */
  serve(settings, postgresPort = this.postgresPort) {
    const redisPort = this.read("redis/redis.conf").match(/^port (\d+)/m)?.[1];
    return new Service(this.folder, ["serve"], {
      DATABASE_URL: `postgres://stocklock:${this.read("postgres/password")}@127.0.0.1:${postgresPort}/stocklock`,
      REDIS_URL: `redis://:${this.read("redis/password")}@127.0.0.1:${redisPort}`,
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
    const defaults = {
      STOCKLOCK_LISTEN: "127.0.0.1:0",
      STOCKLOCK_LOG: "error",
      STOCKLOCK_DRAIN_SECONDS: "0",
    };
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

  /**
   * Sets the default of this `dev`'s Postgres, and has it read its settings again.
   * @param {boolean} isReadOnly
   */
  setReadOnly(isReadOnly) {
    const settings = path.join(this.folder, "postgres/data/postgresql.auto.conf");
    appendFileSync(settings, `default_transaction_read_only = ${isReadOnly}\n`);
    process.kill(parseInt(this.read("postgres/data/postmaster.pid")), "SIGHUP");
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
   * A GET, or by default a POST of JSON or CSV.
   * @param {string} route
   * @param {object | string} [body]
   */
  async call(route, body, method = body ? "POST" : "GET") {
    const isCsv = typeof body === "string";
    const response = await fetch(this.url + route, {
      method,
      headers: {
        "Content-Type": isCsv ? "text/csv" : "application/json",
        "Idempotency-Key": crypto.randomUUID(),
      },
      body: isCsv ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  }
}
