#!/usr/bin/env bash
# Uses the crate from outside the checkout: from its package, and from a git URL (so, as committed).
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# With the checkout's target directory and debug setting, dependencies that are already built are reused.
export CARGO_TARGET_DIR=$repo/target CARGO_PROFILE_DEV_DEBUG=line-tables-only

rm -f "$CARGO_TARGET_DIR"/package/*.crate
cargo package --quiet --locked --allow-dirty --no-verify 2>"$work/log" || { cat "$work/log" >&2 && exit 1; }
crate=$(echo "$CARGO_TARGET_DIR"/package/k8s-enc-*.crate)
size=$(wc -c <"$crate")
echo "the package has $size bytes"
((size < 400000)) || { echo "that is too large" >&2 && exit 1; }
mkdir "$work/package"
tar -xzf "$crate" -C "$work/package" --strip-components=1
[ ! -e "$work/package/tests" ] || { echo "the package holds the tests" >&2 && exit 1; }

request='{"op":"read","resource":"secrets","key":"/registry/secrets/a/b","data":"e30="}'
use() { # NAME CARGO_SOURCE_FLAGS...
  local user=$work/$1
  shift
  cargo new --quiet --vcs none "$user"
  cp examples/quickstart.rs "$user/src/main.rs"
  (cd "$user" && cargo add --quiet k8s-enc "$@" && cargo add --quiet base64 && cargo run --quiet) |
    grep 'rewritten: aesgcm v1 "key2", .* stale: false'
  cargo install --quiet --debug --root "$user" k8s-enc "$@" --example pipe
  "$user/bin/pipe" tests/corpus/configs/aescbc.yaml <<<"$request" | grep -F '{"data":"e30=","stale":true}'
}
use from-package --path "$work/package"
use from-git --git "file://$repo"
