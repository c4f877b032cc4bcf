// Uses the page in headless Chromium, as a visitor would: node check.mjs [--measure] [SCREENSHOT]
// It needs playwright-core on NODE_PATH, and `chromium` on PATH.
//
// With --measure, on a machine that is otherwise idle, it also holds the page to its speed.
import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const measures = process.argv.includes("--measure");
const screenshot = process.argv.find((argument) => argument.endsWith(".png"));

const server = spawn(fileURLToPath(new URL("serve.sh", import.meta.url)), ["0"], { stdio: ["ignore", "pipe", "inherit"] });
server.on("exit", (code) => assert(server.killed, `serve.sh ended with ${code}`));
process.on("exit", () => server.kill());
const [address] = /http:[^)]+/.exec(await once(server.stdout, "data"));

const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
const page = await browser.newPage({ viewport: { width: 1180, height: 650 } });
page.on("pageerror", (error) => assert.fail(error));
page.setDefaultTimeout(120_000);
await page.goto(address);
assert(!(await page.evaluate("crossOriginIsolated")));

async function run(mode, meanwhile = async () => {}) {
  await page.click(`label:has([value=${mode}])`);
  await page.evaluate(() => {
    const report = document.querySelector("#report");
    const hasEnded = (resolve) => () => report.value.includes("frames") && resolve(report.value);
    window.ended = new Promise((resolve) => new MutationObserver(hasEnded(resolve)).observe(report, { childList: true }));
  });
  await page.click("#start");
  await meanwhile();
  const report = await page.evaluate("ended");
  console.log(`${mode}: ${report.replace("\n", "; ")}`);
  const [seconds, rate, longTasks] = report.match(/[\d.]+/g).map(Number);
  const picture = await page.evaluate(() => document.querySelector("#picture").toDataURL());
  return { report, seconds, rate, picture, isSmooth: rate >= 55 && longTasks === 0 };
}

const blocking = await run("blocking");
assert(!blocking.isSmooth, "blocking passed the check that is meant to tell it from fibers");
for (const mode of ["fastest", "frame", "idle", "workers"]) {
  const fibers = await run(mode);
  assert(fibers.picture === blocking.picture, `${mode} painted another picture`);
  assert(fibers.rate > 0, `${mode} let no frame through`);
  assert(!measures || fibers.isSmooth, `${mode} was not smooth`);
  if (measures && mode === "fastest") {
    console.log(`${(fibers.seconds / blocking.seconds).toFixed(2)}x the blocking time`);
    assert(fibers.seconds <= 1.25 * blocking.seconds);
  }
}

const cancelled = await run("fastest", async () => {
  await page.waitForFunction(() => document.querySelector("#progress").value > 0);
  if (screenshot) {
    await page.fill("#text", "Still typing, at sixty frames a second.");
    await page.waitForFunction(() => document.querySelector("#progress").value > 400);
    await page.screenshot({ path: screenshot });
  }
  await page.evaluate(() => document.querySelector("#cancel").click());
});
assert.match(cancelled.report, /cancelled/);

if (measures) {
  // On a page that does nothing else, the time from asking for each macrotask to getting it.
  await page.goto(`${address}style.css`);
  const share = await page.evaluate(async () => {
    const { default: init, Job } = await import("./web.js");
    await init();
    const { postMessage, close } = MessagePort.prototype;
    let [askedAt, gaps] = [0, 0];
    MessagePort.prototype.postMessage = function (message) {
      askedAt = performance.now();
      postMessage.call(this, message);
    };
    MessagePort.prototype.close = function () {
      close.call(this);
      gaps += performance.now() - askedAt;
    };
    const began = performance.now();
    await (window.job = new Job("fastest", () => {})).done;
    return gaps / (performance.now() - began - gaps);
  });
  console.log(`gaps between slices: ${(share * 100).toFixed(1)}% of the work`);
  assert(share > 0 && share < 0.1);
} else {
  console.log("speed was not judged; that takes --measure, on an idle machine");
}

await browser.close();
server.kill();
