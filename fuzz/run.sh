#!/usr/bin/env bash
# Runs fuzz targets, as many at once as there are cores, on the stable toolchain.
#
#   run.sh SECONDS [TARGET...]     the default is every target; 0 seconds only builds them
#
# The crate has no unsafe code, so no sanitizer is used. Overflow checks are on.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?seconds for each target}
shift

testkit/tools/install.sh fuzz
PATH=$PWD/target/tools/bin:$PATH
targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)

flags=(--sanitizer none --debug-assertions)
cargo fuzz build "${flags[@]}" 2>&1 | tail -n 30
((seconds)) || exit 0

fuzz() {
  local target=$1 seeds log
  mkdir -p "fuzz/corpus/$target"
  case $target in
    config) seeds=(tests/corpus/verdicts tests/corpus/configs) ;;
    rotation_state) seeds=(tests/fixtures) ;;
    layout) cut -f2 tests/corpus/keys.tsv | sed -n 's|^/registry/\(.*\)|\1ns/name|p' | split -l 1 - fuzz/corpus/layout/seed- && seeds=() ;;
    # Without its hash, a snapshot that is changed can still open.
    backup)
      gzip -dc tests/corpus/backups/etcd-3.6.db.gz | head -c -32 >fuzz/corpus/backup/seed
      tar -C fuzz/corpus/backup -cf fuzz/corpus/backup/seed.tar seed
      python3 -m zipfile -c fuzz/corpus/backup/seed.zip fuzz/corpus/backup/seed
      seeds=(tests/corpus/backups)
      ;;
    *) seeds=() ;;
  esac
  log=fuzz/corpus/$target.log
  cargo fuzz run "${flags[@]}" "$target" "fuzz/corpus/$target" "${seeds[@]}" -- \
    -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 >"$log" 2>&1 || { tail -n 60 "$log" && exit 1; }
  echo "$target: $(tail -n 1 "$log")"
}

cores=$(nproc)
for ((first = 0; first < ${#targets[@]}; first += cores)); do
  running=()
  for target in "${targets[@]:first:cores}"; do
    fuzz "$target" &
    running+=($!)
  done
  status=0
  for job in "${running[@]}"; do wait "$job" || status=1; done
  ((status == 0)) || exit 1
done
