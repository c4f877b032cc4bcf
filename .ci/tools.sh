# Installs what the checks need, unless it is there already. A tool that cannot be had fails the run.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/fiberize-ci
mkdir -p "$tools"

# Steps run side by side, and no installer can.
alone() (
    flock 9
    "$@" 9>&-
) 9>"$tools/lock"

install_packages() {
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

need_packages() {
    [ "$(dpkg -s "$@" 2>/dev/null | grep -c '^Status: install ok installed')" = $# ] || alone install_packages "$@"
}

# Where rustup cannot fetch a part of Rust, conda-forge's toolchain has it.
install_part() {
    [ -x "$tools/rust/bin/cargo" ] || rustup "$@" ||
        micromamba create -q -y -p "$tools/rust" -c conda-forge \
            {rust,rust-src,rust-std-{wasm32-unknown-unknown,x86_64-pc-windows-msvc,aarch64-apple-darwin}}=1.96.0
}

# use_part DIRECTORY RUSTUP_COMMAND...
use_part() {
    [ -d "$1" ] && return
    alone install_part "${@:2}"
    PATH=$tools/rust/bin:$PATH
}

use_target() {
    use_part "$(rustc --print target-libdir --target "$1")" target add "$1"
}

use_cargo_deny() {
    PATH=$PATH:$tools/deny/bin
    if command -v cargo-deny >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        alone micromamba create -q -y -p "$tools/deny" -c conda-forge cargo-deny
    else
        alone cargo install -q --locked cargo-deny --root "$tools/deny"
    fi
}

use_oldest_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    [[ $(rustc --version) = "rustc $oldest."* ]] && return
    alone rustup toolchain install --profile minimal --component clippy "$oldest"
    export RUSTUP_TOOLCHAIN=$oldest
}

use_rust_source() {
    use_part "$(rustc --print sysroot)/lib/rustlib/src/rust/library" component add rust-src
}

# Debian 12's own Node is too old for nodes on workers.
use_node() {
    PATH=$tools/node/bin:$PATH
    command -v npm >/dev/null && printf 'v20.16\n%s\n' "$(node --version)" | sort -VC && return
    command -v micromamba >/dev/null || { echo "install Node 20.16 or later with npm, or else micromamba" && exit 1; }
    alone micromamba create -q -y -p "$tools/node" -c conda-forge nodejs=20
}

use_wasm_toolchain() {
    use_target wasm32-unknown-unknown
    local version
    version=$(cargo pkgid wasm-bindgen | cut -d @ -f 2)
    [ -x "$tools/wasm-bindgen-$version/bin/wasm-bindgen" ] ||
        alone cargo install -q wasm-bindgen-cli --version "$version" --no-default-features --root "$tools/wasm-bindgen-$version"
    export PATH=$tools/wasm-bindgen-$version/bin:$PATH CARGO_TARGET_DIR=$PWD/target/wasm
    export CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER=wasm-bindgen-test-runner WASM_BINDGEN_TEST_TIMEOUT=300
    use_node
}

use_nats_server() {
    need_packages nats-server
    PATH=$PATH:/usr/sbin
}

need_npm_packages() {
    use_node
    for package; do
        [ -d "$tools/node_modules/${package%@*}" ] || alone npm install --silent --prefix "$tools" "$package"
    done
    export NODE_PATH=$tools/node_modules
}

use_chromium() {
    need_packages chromium chromium-driver python3
    need_npm_packages playwright-core@1
    export WASM_BINDGEN_TEST_WEBDRIVER_JSON=$PWD/.ci/webdriver.json
}
