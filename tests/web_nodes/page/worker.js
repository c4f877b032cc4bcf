import { load } from "./suite.js";

if (import.meta.url.endsWith("broken")) throw new Error("no module today");
(await load()).work(globalThis.process ? (await import("node:worker_threads")).parentPort : self);
