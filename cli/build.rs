//! The library's examples share this package's code, and may be built without some of the library's features.
//! The program has them all.

fn main() {
    for feature in ["backup", "etcd", "grpc", "metrics", "rotation"] {
        println!("cargo::rustc-check-cfg=cfg(feature, values(\"{feature}\"))");
        println!("cargo::rustc-cfg=feature=\"{feature}\"");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
