//! The manual: a guide for each job, and the reference pages.
//!
//! This module exists only in the documentation. Its pages are the files in `docs`, and their code is
//! compiled with the doctests.

/// A page's links lead to files. The definitions in `docs/links.txt` come first, and lead here instead.
macro_rules! pages {
    ($($summary:literal $name:ident needs [$($feature:literal),*];)*) => {$(
        #[cfg(any(not(doctest), all($(feature = $feature),*)))]
        #[cfg_attr(docsrs, doc(auto_cfg = false))]
        #[doc = concat!($summary, "\n\n", include_str!("../docs/links.txt"), "\n")]
        #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
        pub mod $name {}
    )*};
}

pages! {
    "Encrypting in an API server or an etcd shim." servers needs ["grpc", "tokio", "rotation"];
    "Running the shim in front of etcd." shim needs [];
    "Opening, auditing and re-encrypting a backup." backups needs ["backup"];
    "Rotating a key." rotation needs ["etcd", "grpc"];
    "Repairing a store when a key is lost." repair needs [];
    "Writing a fuzzer." fuzzing needs ["config", "testing"];
    "The config file." configuration needs [];
    "Kubernetes 1.38's compressed values." compression needs ["compression"];
    "KMS plugins." kms needs ["grpc", "tokio"];
    "Connecting to etcd and kine." stores needs [];
    "The stored bytes, and where we differ from Go." formats needs [];
    "What is protected, and what is not." security needs [];
    "Every figure, with its method." performance needs [];
    "How to make a change." contributing needs [];
    "The layers, and the reasons for them." design needs [];
    "The test suites, and what has been run against what." testing needs [];
}
