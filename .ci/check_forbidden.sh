#!/usr/bin/env bash
# Each program in tests/forbidden must fail to compile, with the error that its first line gives. If a line ends
# with `// here`, the first error must point to it.
set -euo pipefail
cargo build -q --all-features
for program in tests/forbidden/*.rs; do
    expected=$(head -n 1 "$program" | cut -c 4-)
    errors=$(rustc --edition 2024 --crate-type lib --emit metadata --out-dir target/forbidden \
        -L target/debug/deps --extern fiberize=target/debug/libfiberize.rlib "$program" 2>&1) && errors="it compiled"
    grep -qF -- "$expected" <<<"$errors" || { echo "$program: expected $expected, but: $errors" && exit 1; }
    line=$(grep -n '// here$' "$program" | cut -d: -f1 || true)
    grep -m 1 -- '-->' <<<"$errors" | grep -qF "$program:$line${line:+:}" || [ -z "$line" ] ||
        { echo "$program: expected the error at line $line, but: $errors" && exit 1; }
    echo "$program is refused"
done
