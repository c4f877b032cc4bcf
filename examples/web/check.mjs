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

// Adds up the time from asking for a macrotask to getting it.
await page.evaluate(() => {
  const post = MessagePort.prototype.postMessage;
  const listen = MessagePort.prototype.addEventListener;
  const noteGap = () => (window.gaps += performance.now() - window.askedAt);
  window.gaps = 0;
  MessagePort.prototype.postMessage = function (message) {
    window.askedAt = performance.now();
    post.call(this, message);
  };
  MessagePort.prototype.addEventListener = function (event, listener) {
    listen.call(this, event, noteGap);
    listen.call(this, event, listener);
  };
});

const blocking = await run("blocking");
assert(!blocking.isSmooth, "blocking passed the check that is meant to tell it from fibers");
for (const mode of ["fastest", "frame", "idle"]) {
  const fibers = await run(mode);
  assert(fibers.picture === blocking.picture, `${mode} painted another picture`);
  assert(fibers.rate > 0, `${mode} let no frame through`);
  assert(!measures || fibers.isSmooth, `${mode} was not smooth`);
  if (measures && mode === "fastest") {
    const gaps = (await page.evaluate("gaps")) / 1000;
    console.log(`${(fibers.seconds / blocking.seconds).toFixed(2)}x blocking; ${gaps.toFixed(2)} s between slices`);
    assert(fibers.seconds <= 1.25 * blocking.seconds && gaps < (fibers.seconds - gaps) / 10, "fastest was too slow");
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

await browser.close();
server.kill();
