#!/usr/bin/env bash
# Checks that the API has every line of each released listing, and that tests/public-api.txt matches it.
# With --update it rewrites that file, but only if no released line is lost.
# The listing is made with Rust 1.89, so that it does not change with the toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."
released=$(.ci/released/commits.sh)
tests/tools/install.sh msrv

PATH=$PWD/target/tools/msrv/bin:$PATH RUSTDOC=$PWD/.ci/rustdoc.sh RUSTDOCFLAGS='-Z unstable-options --output-format json' \
  cargo doc --quiet --locked --no-deps --workspace --lib --all-features --target-dir target/msrv
listing=target/public-api.txt
cargo run --quiet --locked --manifest-path .ci/api/Cargo.toml --target-dir target -- target/msrv/doc/k8s_enc.json |
  grep -v -E 'core::marker::(Freeze|StructuralPartialEq)|^pub mod k8s_enc::manual' >"$listing"

foreign=$(grep -o -P '(?<![\w:])[a-z_0-9]+(?=::)' "$listing" | sort -u | grep -v -x -E 'k8s_enc|core|alloc|std|bytes' || true)
[ -z "$foreign" ] || { echo "these crates' types are public: $foreign" >&2 && exit 1; }

# Gives one spelling to what a caller cannot tell apart: a private tuple field, `Self` in `eq`, the name of an impl's
# lifetime, and the two paths of the layout types. The lines that declare those types keep their paths, so both must stay.
respell() {
  sed -E -e 's/^(pub struct .*)\(_\)$/\1/' -e 's/::eq\(&self, other: [^)]*\)/::eq(\&self, other: \&Self)/' \
    -e "s/^impl<'[a-z], /impl</; s/^impl<'[a-z]>/impl/; s/(Scan|Object)<'[a-z]/\\1<'_/g" \
    -e '/^(#\[[^]]*\] )*pub (struct|enum|trait) /! s/k8s_enc::resource::/k8s_enc::rotation::/g' | sort -u
}

for commit in $released; do
  git show "$commit:tests/public-api.txt" | respell >target/released-api.txt
  lost=$(respell <"$listing" | comm -23 target/released-api.txt -)
  [ -z "$lost" ] || { printf '%s\n' "these lines of the API released in $commit are gone or changed:" "$lost" >&2 && exit 1; }
done

[ "${1:-}" != --update ] || cp "$listing" tests/public-api.txt
diff -u tests/public-api.txt "$listing" || { echo "the API has changed; see .ci/api.sh --update" >&2 && exit 1; }
