#!/usr/bin/env bash
# Runs the tests that need no server on 64-bit and 32-bit Arm, under emulation. It is too slow for CI, and even here it
# leaves out the two simulations of a rotation and the model check.
#
#   arm.sh [TARGET...]     the default is: aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
#
# It installs Rust from conda-forge, and needs these packages of Debian's:
#
#   qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
set -euo pipefail
cd "$(dirname "$0")/../.."
testkit/tools/install.sh arm
PATH=$PWD/target/tools/arm/bin:$PATH
export CARGO_TARGET_DIR=target/arm CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
# conda-forge has no standard library for armv7 Linux, so Cargo builds it.
export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,test

(($#)) || set -- aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
for target in "$@"; do
  case $target in
    aarch64-unknown-linux-gnu) system=aarch64-linux-gnu ;;
    armv7-unknown-linux-gnueabihf) system=arm-linux-gnueabihf ;;
    *) echo "unknown target $target; see the top of $0" >&2 && exit 2 ;;
  esac
  cargo test --locked --target "$target" -p k8s-enc -p tests --all-features --no-fail-fast --lib --test api --test backup --test memory \
    --config "target.$target.linker='$system-gcc'" \
    --config "target.$target.runner='qemu-${system%%-*} -L /usr/$system'" \
    -- --quiet --test-threads 4 --skip plan::simulation --skip rotation::model --skip flight::model
done
