#!/usr/bin/env bash
# Builds the page and serves it on the loopback address: serve.sh [PORT]
# It needs the wasm32-unknown-unknown target, Python 3, and the wasm-bindgen-cli of the version in Cargo.lock.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}

cargo build --release -p web --target wasm32-unknown-unknown
wasm-bindgen --target web --no-typescript --out-dir "$target/page" "$target/wasm32-unknown-unknown/release/web.wasm"
cp examples/web/page/* "$target/page"
exec python3 -u -m http.server --bind 127.0.0.1 --directory "$target/page" "${1:-8000}"
