#!/usr/bin/env bash
# Builds a program that uses the library without default features for wasm32, and runs it.
set -euo pipefail
cd "$(dirname "$0")"
repo=$(cd ../.. && pwd)
"$repo/testkit/tools/install.sh" wasm
PATH=$repo/target/tools/wasm/bin:$PATH
export CARGO_TARGET_DIR=$repo/target/wasm RUSTFLAGS='-D warnings --cfg getrandom_backend="custom"'

# Cargo keeps the library's versions, and drops what this program does not use.
cp "$repo/Cargo.lock" .
cargo clippy --quiet --target wasm32-unknown-unknown
cargo build --quiet --target wasm32-unknown-unknown
node host.mjs "$CARGO_TARGET_DIR/wasm32-unknown-unknown/debug/wasm_user.wasm"
