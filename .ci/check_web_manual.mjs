// Follows docs/web.md as a reader would: puts its code in a new package, runs its commands, and opens the page in Chromium.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { appendFileSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const app = mkdtempSync(`${tmpdir()}/app`);
process.on("exit", () => rmSync(app, { recursive: true }));
for (const folder of [`${app}/src`, `${app}/site`, process.env.CARGO_TARGET_DIR]) mkdirSync(folder, { recursive: true });
symlinkSync(process.env.CARGO_TARGET_DIR, `${app}/target`);
copyFileSync("Cargo.lock", `${app}/Cargo.lock`);
writeFileSync(`${app}/site/index.html`, '<script type="module" src="main.js"></script>');
writeFileSync(
  `${app}/Cargo.toml`,
  `package = { name = "app", edition = "2024" }
  lib.crate-type = ["cdylib"]
  [dependencies]
  fiberize = { path = ${JSON.stringify(process.cwd())}, features = ["node", "web"] }
  js-sys = "0.3"
  wasm-bindgen = "0.2"`,
);

let commands = "set -e\n";
for (const [, language, code] of readFileSync("docs/web.md", "utf8").matchAll(/^```(\w+)\n(.*?)^```$/gms)) {
  if (language === "sh") commands += code;
  else appendFileSync(language === "rust" ? `${app}/src/lib.rs` : `${app}/site/${/\w+\.js/.exec(code)}`, code);
}
execSync(commands, { cwd: app, stdio: "inherit" });

const types = { html: "text/html", js: "text/javascript", wasm: "application/wasm" };
const server = createServer(({ url }, response) => {
  const type = types[url.split(".").pop()];
  if (type) response.setHeader("content-type", type).end(readFileSync(`${app}/site${url}`));
  else response.end();
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));

const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
const page = await browser.newPage();
page.on("pageerror", (error) => assert.fail(error));
const lines = [];
const printed = new Promise((both) => page.on("console", (line) => lines.push(line.text()) === 2 && both()));
await page.goto(`http://127.0.0.1:${server.address().port}/index.html`);
await printed;
assert.deepEqual(lines, ["832040", "75025"]);
console.log("the manual's page printed", lines);
await browser.close();
server.close();
