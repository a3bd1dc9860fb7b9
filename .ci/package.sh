#!/usr/bin/env bash
# Uses the crate and the program from outside the checkout: from its package, and from a git URL (so, as committed).
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# With the checkout's target directory and debug setting, dependencies that are already built are reused.
export CARGO_TARGET_DIR=$repo/target CARGO_PROFILE_DEV_DEBUG=false

rm -f "$CARGO_TARGET_DIR"/package/*.crate
cargo package --package k8s-enc --quiet --locked --allow-dirty --no-verify 2>"$work/log" || { cat "$work/log" >&2 && exit 1; }
crate=$(echo "$CARGO_TARGET_DIR"/package/k8s-enc-*.crate)
size=$(wc -c <"$crate")
echo "the package has $size bytes"
((size < 400000)) || { echo "that is too large" >&2 && exit 1; }
mkdir "$work/package"
tar -xzf "$crate" -C "$work/package" --strip-components=1
[ ! -e "$work/package/tests" ] || { echo "the package holds the tests" >&2 && exit 1; }

use() { # NAME CARGO_SOURCE_FLAGS...
  local user=$work/$1
  shift
  cargo new --quiet --vcs none "$user"
  cp examples/quickstart.rs "$user/src/main.rs"
  (cd "$user" && cargo add --quiet k8s-enc "$@" && cargo add --quiet base64 && cargo run --quiet) |
    grep 'rewritten: aesgcm v1 "key2", .* stale: false'
}
use from-package --path "$work/package"
use from-git --git "file://$repo"

cd "$work"
PATH=$work/bin:$repo/target/tools/bin:$PATH
cargo install --quiet --debug --locked --root . --git "file://$repo" k8s-enc --example rotate --no-default-features --features rotation
cargo install --quiet --debug --locked --root . --git "file://$repo" k8s-enc-cli
rotate | grep 'aescbc v1 *key2'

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
