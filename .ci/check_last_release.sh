#!/usr/bin/env bash
# Builds the last release's examples and manual, unchanged, against this checkout, and runs them.
# They are kept in an archive, so that this works in a clone with no history too. CONTRIBUTING.md says how it is made.
set -euo pipefail
checkout=$PWD
export CARGO_TARGET_DIR=$checkout/target
old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT
tar -xzf .ci/last_release.tar.gz -C "$old"
cp Cargo.lock "$old"
cd "$old"

# The release's own manifest has the examples' dependencies.
{
    printf '[package]\nname = "last-release"\nedition = "2024"\n'
    printf '[dependencies]\nfiberize = { path = "%s", features = ["nats", "tracing"] }\n' "$checkout"
    awk '/^\[/ { is_kept = /dev-dependencies/ || /not\(target_family = "wasm"\).*dependencies/ } is_kept' Cargo.toml
    printf '[dependencies.futures-lite]\nversion = "2"\n'
} | sed 's/, optional = true//; /^criterion /d' >manifest
mv manifest Cargo.toml
mkdir src
for page in README.md docs/{coming-from,guide,hosts,inspect,testing}.md; do
    echo "#![doc = include_str!(\"../$page\")]"
done >src/lib.rs

cargo test --doc
cargo build -q --examples
run() { cargo run -q --example "$@" </dev/null; }
run actors | grep 'sent the signal'
run chat 0 | grep 'lobby: shutdown'
run promises | grep 'deadlock: .* waits for .* waits for'
run script | grep 'the endless one: killed'
run semaphore | grep 'guest 5 leaves'
run diff README.md README.md
