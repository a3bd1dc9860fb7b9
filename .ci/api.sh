#!/usr/bin/env bash
# Checks tests/public-api.txt against the code, or with --update rewrites it.
# The listing is made with Rust 1.89, so that it does not change with the toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."
tests/tools/install.sh msrv

PATH=$PWD/target/tools/msrv/bin:$PATH RUSTC_BOOTSTRAP=k8s_enc cargo rustdoc --quiet --locked --lib --all-features \
  --target-dir target/msrv -- -Z unstable-options --output-format json
listing=target/public-api.txt
cargo run --quiet --locked --manifest-path .ci/api/Cargo.toml --target-dir target/api -- target/msrv/doc/k8s_enc.json |
  grep -v -E 'core::marker::(Freeze|StructuralPartialEq)' >"$listing"

foreign=$(grep -o -P '(?<![\w:])[a-z_0-9]+(?=::)' "$listing" | sort -u | grep -v -x -E 'k8s_enc|core|alloc|std|bytes' || true)
[ -z "$foreign" ] || { echo "these crates' types are public: $foreign" >&2 && exit 1; }

[ "${1:-}" != --update ] || cp "$listing" tests/public-api.txt
diff -u tests/public-api.txt "$listing" || { echo "the API has changed; see .ci/api.sh --update" >&2 && exit 1; }
