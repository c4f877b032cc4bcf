#!/usr/bin/env bash
# As a new user would: in an empty folder, depends on the packaged crate, and then on a git URL, and runs the README's code.
# Then it builds the packages with the oldest version of each dependency that they allow.
set -euo pipefail
checkout=$PWD
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT

cargo package -q --allow-dirty --no-verify -p fiberize-macros -p fiberize
mkdir "$elsewhere/package" "$elsewhere/macros" "$elsewhere/repository"
tar -xzf "$(ls -t target/package/fiberize-[0-9]*.crate | head -n 1)" -C "$elsewhere/package" --strip-components 1
tar -xzf "$(ls -t target/package/fiberize-macros-*.crate | head -n 1)" -C "$elsewhere/macros" --strip-components 1
tar -c --exclude target --exclude .git . | tar -x -C "$elsewhere/repository"

cd "$elsewhere/repository"
git init -q
git add -A
git -c user.name=ci -c user.email=ci@localhost commit -qm "The checkout"

export CARGO_TARGET_DIR=$elsewhere/target
run_readme() (
    cargo new -q --vcs none "$elsewhere/$1"
    cd "$elsewhere/$1"
    if [ "$1" = from_package ]; then
        # The packaged crate asks the registry for its macros, and gets their package instead.
        printf '\n[patch.crates-io]\nfiberize-macros = { path = "%s" }\n' "$elsewhere/macros" >>Cargo.toml
    fi
    cargo add -q fiberize "${@:2}"
    awk '/^```$/ && found { exit } found; /^```rust$/ { found = 1 }' "$checkout/README.md" >src/main.rs
    cargo run -q | grep 'Ok(832040)'
)
run_readme from_package --path "$elsewhere/package"
run_readme from_git --git "file://$elsewhere/repository"

# A new user gets the newest dependencies, and not those of Cargo.lock.
cd "$elsewhere/from_git"
cargo check -q --target wasm32-unknown-unknown --features fiberize/nats

# What only the tests need would raise the versions.
cd "$elsewhere/package"
awk '/^\[/ { is_kept = !/dev-dependencies/ } is_kept' Cargo.toml >trimmed && mv trimmed Cargo.toml
mv "$elsewhere/macros" macros
printf '\n[workspace]\nmembers = ["macros"]\n[patch.crates-io]\nfiberize-macros = { path = "macros" }\n' >>Cargo.toml
RUSTC_BOOTSTRAP=1 cargo generate-lockfile -q -Zdirect-minimal-versions
cargo check -q --locked --all-features
cargo check -q --locked --all-features --target wasm32-unknown-unknown
