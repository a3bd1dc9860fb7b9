#!/usr/bin/env bash
# rustdoc with its unstable options, for RUSTDOC. If Cargo saw this variable, it would build every macro crate again.
RUSTC_BOOTSTRAP=k8s_enc exec rustdoc "$@"
