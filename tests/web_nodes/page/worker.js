import { load } from "./suite.js";

(await load()).work(globalThis.process ? (await import("node:worker_threads")).parentPort : self);
