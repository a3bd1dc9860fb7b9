#!/usr/bin/env bash
# Uses the library and the program from outside the checkout: from their packages, and from a git URL (so, as committed).
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# With the checkout's target directory and debug setting, dependencies that are already built are reused.
export CARGO_TARGET_DIR=$repo/target CARGO_PROFILE_DEV_DEBUG=false

rm -f "$CARGO_TARGET_DIR"/package/*.crate
cargo package --package k8s-enc --package k8s-enc-cli --quiet --locked --allow-dirty --no-verify 2>"$work/log" ||
  { cat "$work/log" >&2 && exit 1; }
mkdir "$work/packages"
cd "$work/packages"
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
  size=$(wc -c <"$crate")
  echo "${crate##*/} has $size bytes"
  ((size < 500000)) || { echo "that is too large" >&2 && exit 1; }
  tar -xzf "$crate"
done
library=$(echo "$PWD"/k8s-enc-[0-9]*)

# The program's package asks the registry for the library, and gets the other package. Its tests run the program.
printf '[workspace]\nmembers = ["k8s-enc-*"]\nresolver = "3"\n[patch.crates-io]\nk8s-enc.path = "%s"\n' "$library" >Cargo.toml
sed -n '/^\[profile/,$p' "$repo/Cargo.toml" >>Cargo.toml
cp "$repo/Cargo.lock" .
cargo test --quiet --workspace --lib --tests

use() { # NAME CARGO_SOURCE_FLAGS...
  local user=$work/$1
  shift
  cargo new --quiet --vcs none "$user"
  cp "$repo/examples/quickstart.rs" "$user/src/main.rs"
  (cd "$user" && cargo add --quiet k8s-enc "$@" && cargo add --quiet base64 && cargo run --quiet) |
    grep 'rewritten: aesgcm v1 "key2", .* stale: false'
}
cd "$work"
use from-package --path "$library"
use from-git --git "file://$repo"

PATH=$work/bin:$repo/target/tools/bin:$PATH
cargo install --quiet --debug --locked --root . --git "file://$repo" k8s-enc-cli

# The installed program rotates a key on a real etcd, and verifies the snapshot. A copy stands for the API server.
export ETCDCTL_ENDPOINTS=unix://localhost:1
etcd --data-dir data --listen-client-urls $ETCDCTL_ENDPOINTS --advertise-client-urls $ETCDCTL_ENDPOINTS \
  --listen-peer-urls unix://localhost:2 2>etcd.log &
trap 'kill $! && wait; rm -rf "$work"' EXIT
etcdctl --command-timeout 60s put /registry/secrets/default/db '{"kind":"Secret"}'
cp "$repo/tests/corpus/configs/aescbc.yaml" live
cp live loaded
k8s-enc rotate run --config live --state state --new-key installed --drain 1 --metrics-cmd 'sha256sum loaded' \
  --roll-out-cmd 'cp live loaded' --snapshot-cmd 'etcdctl snapshot save snapshot.db'
k8s-enc backup verify snapshot.db --config live --deny-stale
k8s-enc backup census snapshot.db | grep 'aescbc v1 *installed'
