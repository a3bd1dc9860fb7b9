#!/usr/bin/env bash
# Measures this crate and k8s.io/apiserver in one run, in turns. Needs Go.
#
#   versus-go.sh [--tsv] [--portable] [--metrics] [--keys]
#
#   --tsv       print only a header line and tab-separated rows
#   --portable  measure the pure Rust build
#   --metrics   measure with upstream's metrics recorded
#   --keys      measure a read as the number of keys grows, instead of the providers
set -euo pipefail
cd "$(dirname "$0")/.."

cargo_flags=()
for flag in "$@"; do
  case $flag in
    --tsv | --keys) ;;
    --portable) cargo_flags+=(--no-default-features --features config) ;;
    --metrics) cargo_flags+=(--features metrics) ;;
    *) echo "unknown flag $flag; see the top of $0" >&2 && exit 2 ;;
  esac
done

tests/tools/install.sh go >&2
K8S_ENC_PEER=$PWD/target/tools/bin/peer cargo bench --quiet "${cargo_flags[@]}" --bench versus_go -- "$@"
