#!/usr/bin/env bash
# Made etcd-3.6.db.gz and etcd-3.6.tar.zst, one snapshot from a real etcd that has something in every place.
# Its values are under the aescbc key "old", which is 32 bytes of 1.
set -euo pipefail
cd "$(dirname "$0")"
PATH=$PWD/../../../target/tools/bin:$PATH
work=$(mktemp -d)
url=http://127.0.0.1:23791
etcd-3.6 --data-dir "$work/data" --listen-client-urls $url --advertise-client-urls $url \
  --listen-peer-urls http://127.0.0.1:23801 2>"$work/log" &
trap 'kill $! && wait; rm -r "$work"' EXIT

ctl() { etcdctl --endpoints $url --command-timeout 60s "$@"; }
# Two spaces are a field of protobuf.
secret() { printf 'k8s\0\n\x0c\n\x02v1\x12\x06Secret\x1a\x0cplaintext of\x22%b%s%*s' "\\0$(printf %o ${#1})" "$1" "${2:-598}" ''; }
encrypted() {
  printf 'k8s:enc:aescbc:v1:old:0000000000000000'
  openssl enc -aes-256-cbc -K "$(printf '01%.0s' {1..32})" -iv "$(printf '30%.0s' {1..16})"
}
put() { ctl put "/registry/secrets/default/$1" >/dev/null; }

until ctl endpoint health 2>/dev/null; do sleep 1; done
ctl role add reader
ctl user add alice --no-password
for i in {0..19}; do secret "s$i" | put "s$i"; done
for i in {0..19}; do secret "s$i" | encrypted | put "s$i"; done
secret large 8998 | encrypted | put large
secret leased | encrypted | ctl put /registry/events/default/leased --lease "$(ctl lease grant 99999 | cut -d' ' -f2)"
ctl put compact_rev_key 41
ctl compact --physical 44
# History gets s0 in plaintext, its earlier encrypted value, and a key whose deletion is the last revision.
secret s0 | put s0
secret s0 | encrypted | put s0
secret deleted | encrypted | put deleted
ctl del /registry/secrets/default/deleted
ctl snapshot save "$work/snapshot"
gzip -9n <"$work/snapshot" >etcd-3.6.db.gz
tar -C "$work" --owner=0 --group=0 --zstd -cf etcd-3.6.tar.zst snapshot
