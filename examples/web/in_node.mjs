// The same job in Node, which exits by itself once it is done: node in_node.mjs, after serve.sh has built the page.
import { readFileSync } from "node:fs";

const built = (file) => readFileSync(`${process.env.CARGO_TARGET_DIR ?? "target"}/page/${file}`);
const { initSync, Job } = await import(`data:text/javascript;base64,${built("web.js").toString("base64")}`);
initSync({ module: built("web_bg.wasm") });

let [rows, ticks] = [0, 0];
setInterval(() => ticks++, 10).unref();
// The executor stays attached, but an idle one keeps nothing pending.
globalThis.job = new Job("fastest", () => rows++);
await job.done;
console.log(`${rows} rows, beside ${ticks} ticks of a timer`);
process.exitCode = rows === 540 && ticks > 0 ? 0 : 1;
