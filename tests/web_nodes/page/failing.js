// A program of its own, which Node and Deno must both survive.
import { load } from "./suite.js";

const Worker = globalThis.Worker ?? (await import("node:worker_threads")).Worker;
await (await load()).on_broken_workers(() => new Worker(new URL("broken.js", import.meta.url), { type: "module" }));
console.log("survived");
