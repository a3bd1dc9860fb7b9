#!/usr/bin/env bash
# Prints the released commits, one to a line. Programs that were written for them must keep working.
set -euo pipefail
cd "$(dirname "$0")"

released=(
  01c0de32d7f91c3f4f1d1fa9b16f6044e72a761b # 0.1.0
  2aa710bcffac847ac8806b52902a4f1791d572f9 # 0.1.0, with backups and the shim
)

for commit in "${released[@]}"; do
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "the released commit $commit is not in this clone; if it is shallow, run git fetch --unshallow" >&2
    exit 1
  fi
  echo "$commit"
done
