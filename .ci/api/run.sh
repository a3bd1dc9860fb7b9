#!/usr/bin/env bash
# Compares the public API with that of the last release. Rust 1.89 describes both, so that a new toolchain
# cannot outrun cargo-semver-checks.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=8b42a00
repo=$PWD
old=$repo/target/releases/$release
testkit/tools/install.sh msrv semver

describe() { # FOLDER OUTPUT
  PATH=$repo/target/tools/msrv/bin:$PATH RUSTDOC=$repo/.ci/rustdoc.sh RUSTDOCFLAGS='-Z unstable-options --output-format json' \
    cargo doc --quiet --locked --no-deps --lib --all-features --package k8s-enc --package k8s-enc-cli \
    --manifest-path "$1/Cargo.toml" --target-dir target/msrv
  mv target/msrv/doc/k8s_enc.json "$2"
}

if [ ! -e "$old/api.json" ]; then
  git cat-file -e "$release^{commit}" || { echo "if this clone is shallow, run git fetch --unshallow" >&2 && exit 1; }
  mkdir -p "$old"
  git archive "$release" | tar -x -m -C "$old"
  describe "$old" "$old/api.json"
fi
describe . target/api.json

.ci/api/foreign_types.py target/api.json
PATH=$repo/target/tools/bin:$PATH .ci/api/breaks.py "$old/api.json" "$old/Cargo.toml" target/api.json
