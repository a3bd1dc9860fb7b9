#!/usr/bin/env bash
# Made the files in `forms`: the snapshot in etcd-3.6.db.gz, as real tools pack it. A name that starts with `other` is a form
# that is not opened, and the word after it is what the refusal must say.
set -euo pipefail
cd "$(dirname "$0")/forms"
gzip -d <../etcd-3.6.db.gz >db
trap 'rm db' EXIT
tar() { command tar --owner=0 --group=0 --mtime=@0 "$@"; }

zstd --long=31 <db >long.zst
zstd -19 <db | dd bs=4096 conv=sync iflag=fullblock status=none >padded.zst
gzip <db | dd bs=4096 conv=sync iflag=fullblock status=none >padded.gz
bzip2 <db >db.bz2
tar -cjf tar.bz2 db
tar --format=v7 -czf v7.tar.gz db
tar --label=nightly -czf labelled.tar.gz db
tar --format=pax --label=nightly -czf labelled-pax.tar.gz db
zip -q -Z bzip2 - db >bzip2.zip
zip -q - - <db | cat >piped.zip
python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(sys.stdin.buffer.read()))' <db >db.zlib

xz <db >other-xz
lz4 <db >other-lz4
zstd --quiet --train --maxdict=2000 -B1024 db -o dictionary && zstd -D dictionary <db >other-dictionary && rm dictionary
python3 -c 'import zipfile; zipfile.ZipFile("other-LZMA", "w", zipfile.ZIP_LZMA).write("db")'
