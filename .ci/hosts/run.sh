#!/usr/bin/env bash
# Builds and runs small programs that link the library as other people's servers do.
#
#   run.sh [HOST...]     the default is: ring sqlx lowest
set -euo pipefail
cd "$(dirname "$0")/../.."
repo=$PWD
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
PATH=$repo/target/tools/bin:$PATH
# With the checkout's target directory and debug setting, dependencies that are already built are reused.
export CARGO_TARGET_DIR=$repo/target CARGO_PROFILE_DEV_DEBUG=false

# clippy compiles the program itself, so that its dependencies are not checked first and then built.
lint_and_run() {
  cargo fmt --check
  RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo run --quiet
}

host_ring() {
  cd "$work"
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=etcd -addext subjectAltName=DNS:localhost -keyout key -out ca 2>log
  local url=unixs://localhost:1
  etcd --data-dir data --listen-client-urls $url,unix://localhost:2 --advertise-client-urls $url \
    --listen-peer-urls unix://localhost:3 --cert-file ca --key-file key 2>log &
  etcdctl --endpoints unix://localhost:2 --command-timeout 60s put /registry/secrets/default/db '{}'

  cd "$repo/.ci/hosts/ring"
  # Cargo keeps the library's versions, and drops what this program does not use.
  cp "$repo/Cargo.lock" .
  URL=unixs://$work/localhost:1 CA=$work/ca lint_and_run | grep 'secrets: 1 under identity'
  cargo tree --prefix none >"$work/tree"
  if grep aws-lc "$work/tree"; then echo "a host on ring must not get aws-lc" >&2 && exit 1; fi
}

host_sqlx() {
  cd "$repo/.ci/hosts/sqlx"
  cp "$repo/Cargo.lock" .
  # shellcheck disable=SC2016 # The backticks are Markdown.
  sed -n '/^... ```rust,ignore/,/^... ```$/s/^....\?//p' "$repo/src/rotation/mod.rs" | sed '1d;$d' >"$repo/target/recipe.rs"
  RECIPE=$repo/target/recipe.rs DATABASE=$work/state.db lint_and_run | tee "$work/said"
  grep -q 'secrets: 2500 under aesgcm v1 "new"' "$work/said"
}

# Each direct dependency is at the floor that Cargo.toml names, with the oldest Rust.
host_lowest() {
  local copy=$repo/target/lowest
  rm -rf "$copy" && mkdir -p "$copy/examples" && cd "$copy"
  cp -R -p "$repo"/{src,docs,README.md} . && cp -p "$repo/examples/quickstart.rs" examples
  "$repo/.ci/hosts/lowest.py" "$repo/Cargo.toml" >Cargo.toml
  "$repo/testkit/tools/install.sh" oldest
  PATH=$repo/target/tools/oldest/bin:$PATH
  export CARGO_TARGET_DIR=$repo/target/oldest
  RUSTC_BOOTSTRAP=1 cargo generate-lockfile --quiet -Z direct-minimal-versions
  # Every feature but dryoc, which needs a later Rust.
  cargo run --quiet --locked --example quickstart --no-default-features \
    --features server,etcd,kms-server,backup-kine,metrics,tracing,proptest,arbitrary | grep 'rewritten: aesgcm v1 "key2", .* stale: false'
}

(($#)) || set -- ring sqlx lowest
for host in "$@"; do "host_$host"; done
