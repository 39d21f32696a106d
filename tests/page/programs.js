// Starting Millrace's programs on loopback. They are killed, and their data removed, at exit.

import { execFile, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import kafkajs from "kafkajs";

export const ADMIN = { username: "admin", password: "the-page's-password" };

const BINARIES = dirname(process.env.MILLRACE_BROKER ?? "");
const PLAIN = { PATH: process.env.PATH };
const SECURED = {
  ...PLAIN,
  MILLRACE_CLUSTER_SECRET: "a secret for the page's cluster",
  MILLRACE_ADMIN_PASSWORD: ADMIN.password,
  MILLRACE_USER: ADMIN.username,
  MILLRACE_PASSWORD: ADMIN.password,
};
const FIRST_CPU = Number(/Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]);

// On the checkout's disk, since the system's temporary directory may be in memory.
const parent = fileURLToPath(new URL("../../target/tmp/", import.meta.url));
mkdirSync(parent, { recursive: true });
const folder = mkdtempSync(join(parent, "page-"));

/** @type {Program[]} */
const started = [];
process.on("exit", (status) => {
  for (const program of started) {
    program.kill();
    if (status) console.error(`--- ${program.child.spawnargs.join(" ")}\n${program.output.slice(-2000)}`);
  }
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/**
 * No test measures time. The limit only keeps a failing one from hanging.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 */
export async function until(what, probe) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; ) {
    const found = await probe();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  throw new Error(`gave up waiting until ${what}`);
}

export class Program {
  output = "";

  /**
   * @param {string} name
   * @param {string[]} flags
   * @param {NodeJS.ProcessEnv} env
   */
  constructor(name, flags, env) {
    this.child = spawn(join(BINARIES, name), flags, { env });
    for (const stream of [this.child.stdout, this.child.stderr]) stream.on("data", (text) => (this.output += text));
    started.push(this);
  }

  /** @param {RegExp} pattern With one group, which is given. */
  says(pattern) {
    return until(`it says ${pattern}`, () => {
      const found = pattern.exec(this.output)?.[1];
      if (!found && this.child.exitCode !== null) throw new Error(`it ended: ${this.output}`);
      return found;
    });
  }

  kill() {
    this.child.kill("SIGKILL");
  }
}

/** @typedef {{program: Program, address: string, url: string}} Server */

/** @type {(name: string, ready: RegExp, flags: string[], env: NodeJS.ProcessEnv) => Promise<Server>} */
async function serve(name, ready, flags, env) {
  const program = new Program(name, ["--data-dir", join(folder, String(started.length)), ...flags], env);
  return { program, address: await program.says(ready), url: await program.says(/ (http:\S+).*\n/) };
}

export const startObserver = (flags = /** @type {string[]} */ ([]), env = PLAIN) =>
  serve("observer", /listening on (\S+)\n/, ["--listen", "localhost:0", ...flags], env);

export const startBroker = (flags = ["--cores", `${FIRST_CPU},${FIRST_CPU}`], env = PLAIN) =>
  serve("broker", /ready on (\S+)\n/, ["--port", "0", "--memory", "128MiB", ...flags], env);

export const endAll = () => started.forEach((program) => program.kill());

/** One observer, and brokers that ask for a login. */
export class Cluster {
  /** @type {Server[]} */
  brokers = [];

  /** @param {Server} observer */
  constructor(observer) {
    this.observer = observer;
  }

  static async start() {
    return new Cluster(await startObserver([], SECURED));
  }

  addObserver() {
    return startObserver(["--follow", this.observer.address], SECURED);
  }

  /** @param {{rack?: string, cores?: string}} options */
  async addBroker({ rack, cores = `${FIRST_CPU},${FIRST_CPU}` } = {}) {
    const flags = [this.observer.address, "--cores", cores, "--security", "sasl_plaintext", "--admin", ADMIN.username];
    this.brokers.push(await startBroker(rack ? [...flags, "--rack", rack] : flags, SECURED));
  }

  /** @param {string} line For the observer's console. */
  async command(line) {
    const flags = ["--connect", this.observer.address, "-c", line];
    await promisify(execFile)(join(BINARIES, "observer"), flags, { env: SECURED });
  }

  /** @param {string} flags Those of `loadgen`, which runs until it is killed. */
  load(flags) {
    return new Program("loadgen", [this.brokers[0].address, "--quiet", "--duration", "1h", ...flags.split(" ")], SECURED);
  }

  client(clientId = "page") {
    const brokers = this.brokers.map(({ address }) => address);
    const sasl = /** @type {const} */ ({ mechanism: "plain", ...ADMIN });
    const retry = { initialRetryTime: 50, retries: 12 };
    return new kafkajs.Kafka({ brokers, clientId, sasl, retry, logLevel: kafkajs.logLevel.NOTHING });
  }

  /** @param {number} rate The bytes a second at which each broker sends copies. */
  async throttle(rate) {
    const admin = this.client().admin();
    const configEntries = [{ name: "leader.replication.throttled.rate", value: String(rate) }];
    const type = kafkajs.ConfigResourceTypes.BROKER;
    const resources = this.brokers.map((_, at) => ({ type, name: String(at + 1), configEntries }));
    await admin.alterConfigs({ resources, validateOnly: false });
    await admin.disconnect();
  }
}

/**
 * Commits offsets for a group that has no members.
 * @param {import("kafkajs").Kafka} client
 * @param {string} groupId
 * @param {string} topic
 * @param {number[]} offsets By partition.
 */
export async function commit(client, groupId, topic, offsets) {
  const admin = client.admin();
  await admin.setOffsets({ groupId, topic, partitions: offsets.map((at, partition) => ({ partition, offset: String(at) })) });
  await admin.disconnect();
}
