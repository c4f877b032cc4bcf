// The same in Node and in a page.
import * as suite from "./web_nodes.js";

const inNode = Boolean(globalThis.process);
const Worker = inNode ? (await import("node:worker_threads")).Worker : globalThis.Worker;
const newWorker = (script) => () => new Worker(new URL(script, import.meta.url), { type: "module" });

export async function load() {
  const module = new URL("web_nodes_bg.wasm", import.meta.url);
  await suite.default({ module_or_path: inNode ? (await import("node:fs")).readFileSync(module) : module });
  return suite;
}

export async function check({ address, name, host, cores, nats }) {
  await load();
  const onWorkers = await suite.on_workers(newWorker("worker.js"), newWorker("broken.js"), cores ?? navigator.hardwareConcurrency);
  const connection = await (nats ?? (await import("./nats.js")).default).wsconnect({ servers: address });
  return [onWorkers, await suite.on_nats(connection, name, host, () => connection.close())];
}

export async function measure() {
  await load();
  return [await suite.time_jobs(newWorker("worker.js"), 1), await suite.time_jobs(newWorker("worker.js"), 2)];
}
