#!/usr/bin/env bash
# Runs fuzz targets one after another, on the stable toolchain.
#
#   run.sh SECONDS [TARGET...]     the default is every target
#
# The crate has no unsafe code, so no sanitizer is used. Overflow checks are on.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?seconds for each target}
shift

tests/tools/install.sh fuzz
PATH=$PWD/target/tools/bin:$PATH
targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)

for target in "${targets[@]}"; do
  mkdir -p "fuzz/corpus/$target"
  case $target in
    config) seeds=(tests/corpus/verdicts tests/corpus/configs) ;;
    rotation_state) seeds=(tests/fixtures) ;;
    layout) cut -f2 tests/corpus/keys.tsv | sed -n 's|^/registry/\(.*\)|\1ns/name|p' | split -l 1 - fuzz/corpus/layout/seed- && seeds=() ;;
    # Without its hash, a snapshot that is changed can still open.
    backup) gzip -dc tests/corpus/backups/etcd-3.6.db.gz | head -c -32 >fuzz/corpus/backup/seed && seeds=(tests/corpus/backups) ;;
    *) seeds=() ;;
  esac
  log=fuzz/corpus/$target.log
  cargo fuzz run --sanitizer none --debug-assertions "$target" "fuzz/corpus/$target" "${seeds[@]}" -- \
    -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 >"$log" 2>&1 || { tail -n 60 "$log" && exit 1; }
  echo "$target: $(tail -n 1 "$log")"
done
