// Runs a WASI program: `node run_wasi.mjs PROGRAM.wasm ARGUMENT...`.
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, returnOnExit: true });
// Debian's wasi-libc lacks some functions for threads, which the standard library names but has no cause to call.
const env = new Proxy({}, { get: (_, name) => () => { throw new Error(`${name} was called`); } });
const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), { env, wasi_snapshot_preview1: wasi.wasiImport });
process.exitCode = wasi.start(instance);
