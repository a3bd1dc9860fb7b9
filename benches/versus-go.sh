#!/usr/bin/env bash
# Measures this crate and k8s.io/apiserver in one run, in turns. Needs Go.
#
#   versus-go.sh [--tsv] [--portable] [--metrics] [--keys | --lists] [--quick]
#
#   --tsv       print only a header line and tab-separated rows
#   --portable  measure the pure Rust build
#   --metrics   measure with upstream's metrics recorded
#   --keys      measure a read as the number of keys grows, instead of the providers
#   --lists     measure lists, look-ups by key, and what a read adds to its cipher library
#   --quick     run one small round, to check that it works
set -euo pipefail
cd "$(dirname "$0")/.."

bench=versus_go
cargo_flags=()
for flag in "$@"; do
  case $flag in
    --tsv | --keys | --quick) ;;
    --lists) bench=lists ;;
    --portable) cargo_flags+=(--no-default-features) ;;
    --metrics) cargo_flags+=(--features metrics) ;;
    *) echo "unknown flag $flag; see the top of $0" >&2 && exit 2 ;;
  esac
done

testkit/tools/install.sh go >&2
K8S_ENC_PEER=$PWD/target/tools/bin/peer cargo bench --quiet --package benches "${cargo_flags[@]}" --bench "$bench" -- "$@"
