// Runs the nodes' suite in Node and in Chromium: on workers, and over NATS against native processes.
//   node --experimental-websocket run.mjs FAR_NODE    where FAR_NODE is the program built from tests/nats
//   node run.mjs --measure                            two workers against one, on a machine that is otherwise idle
// It needs the tools that .ci/tools.sh installs.
import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const require = createRequire(import.meta.url);
const target = resolve(process.env.CARGO_TARGET_DIR ?? "target");
const site = `${target}/web_nodes`;
const children = new Map();
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

function build() {
  const run = (command) => execSync(command, { stdio: "inherit" });
  run("cargo build --release -p web_nodes --target wasm32-unknown-unknown");
  run(`wasm-bindgen --target web --no-typescript --out-dir '${site}' '${target}/wasm32-unknown-unknown/release/web_nodes.wasm'`);
  cpSync(new URL("page", import.meta.url), site, { recursive: true });
  writeFileSync(`${site}/package.json`, '{ "type": "module" }');
  const entryPoints = [require.resolve("@nats-io/nats-core")];
  require("esbuild").buildSync({ entryPoints, bundle: true, format: "esm", external: ["crypto"], outfile: `${site}/nats.js` });
}

// Gives what each of `patterns` first captures in the server's output.
async function startServer(program, parameters, stream, patterns) {
  const server = spawn(program, parameters);
  children.set(program, server);
  let text = "";
  await new Promise((listening, failed) => {
    server.on("error", failed).on("exit", () => failed(new Error(text)));
    createInterface(server[stream]).on("line", (line) => {
      text += `${line}\n`;
      if (patterns.every((pattern) => pattern.test(text))) listening();
    });
  });
  return patterns.map((pattern) => pattern.exec(text)[1]);
}

// A panic stops its executor, so no promise would ever be rejected.
function failOnPanic(message) {
  if (message.includes("fiberize has stopped") && !message.includes("as planned")) {
    console.log(message);
    process.exit(1);
  }
}

build();
console.error = (...parts) => failOnPanic(parts.join(" "));
const [origin] = await startServer("python3", ["-u", "-m", "http.server", "--bind", "127.0.0.1", "-d", site, "0"], "stdout", [/(http:[^)]+)/]);
children.get("python3").stderr.resume();
const browser = await require("playwright-core").chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
const page = await browser.newPage();
page.on("console", (line) => (line.type() === "log" ? console.log(line.text()) : failOnPanic(line.text())));
await page.goto(origin);
const inNode = await import(pathToFileURL(`${site}/suite.js`));

if (process.argv[2] === "--measure") {
  const inChromium = () => page.evaluate(async () => (await import("./suite.js")).measure());
  for (const [place, measure] of [["Node", inNode.measure], ["Chromium", inChromium]]) {
    const [one, two] = await measure();
    console.log(`${place}: ${one.toFixed(2)} s on one worker, ${two.toFixed(2)} s on two: ${(one / two).toFixed(2)}x`);
    assert(one / two >= 1.6);
  }
} else {
  for (const engine of ["node", `'${require.resolve("deno/bin.cjs")}' run --allow-read`]) {
    assert.equal(execSync(`${engine} '${site}/failing.js'`).toString(), "survived\n");
  }
  writeFileSync(`${site}/nats.conf`, 'listen: "127.0.0.1:-1"\nwebsocket { host: "127.0.0.1", port: -1, no_tls: true }\n');
  const listeners = [/client connections on (\S+)\n/, /websocket clients on (\S+)\n/];
  const [native, address] = await startServer("nats-server", ["-c", `${site}/nats.conf`], "stderr", listeners);
  const host = (order, name) => {
    if (order === "kill") return void children.get(name).kill("SIGKILL");
    children.set(name, spawn(process.argv[2], [`nats://${native}`, name], { stdio: ["pipe", "inherit", "inherit"] }));
  };
  await page.exposeFunction("host", host);
  const counts = [
    ...(await inNode.check({ address, name: "node", host, cores: availableParallelism(), nats: require("@nats-io/nats-core") })),
    ...(await page.evaluate(async (address) => (await import("./suite.js")).check({ address, name: "page", host }), address)),
  ];
  assert(counts[0] > 0 && counts.every((count) => count === counts[0]));
  console.log(`${counts[0]} cases passed on workers and over NATS, in Node and in Chromium`);
}
await browser.close();
process.exit(0);
