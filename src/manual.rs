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
    "Installing the program, and the settings that the guides use." start needs [];
    "Turning encryption on." encrypt needs [];
    "Checking a cluster, a config or one value." check needs [];
    "Rotating a key." rotation needs [];
    "Moving to a KMS, and rotating a key inside one." move_to_kms needs [];
    "Verifying, auditing and re-encrypting a backup." backups needs [];
    "Getting a Secret back from a backup." get_secret needs [];
    "Recovering from a lost key." repair needs [];
    "A rotation's checks, commands and verdicts." rotation_reference needs [];
    "Running the shim in front of etcd." shim needs [];
    "Encrypting in an API server or an etcd shim." servers needs ["grpc", "tokio"];
    "Writing a fuzzer." fuzzing needs ["config", "testing"];
    "The config file." configuration needs [];
    "Kubernetes 1.38's compressed values." compression needs ["compression"];
    "KMS plugins." kms needs [];
    "Connecting to etcd and kine." stores needs [];
    "The stored bytes, and where we differ from Go." formats needs [];
    "What is protected, and what is not." security needs [];
    "Every figure, with its method." performance needs [];
    "How to make a change." contributing needs [];
    "The layers, and the reasons for them." design needs [];
    "The test suites, and what has been run against what." testing needs [];
}
