//! Messages as they go into snapshots. After a change of wording, run the tests with `INSTA_UPDATE=always`, and read the diff.

use std::borrow::Borrow;
use std::env;
use std::fmt::Display;
use std::sync::LazyLock;

use k8s_enc::{Error, ErrorKind};
use regex::Regex;

/// What differs from run to run: the checkout, temporary folders, ports, and long hex numbers.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let folder = regex::escape(env::temp_dir().to_str().unwrap().trim_end_matches('/'));
    let checkout = regex::escape(super::path("").to_str().unwrap().trim_end_matches('/'));
    Regex::new(&format!(r#"{checkout}|{folder}/[^/"]*|127\.0\.0\.1:[0-9]+|[0-9a-f]{{12,}}"#)).unwrap()
});

pub fn wording(text: impl Display) -> String {
    VARYING.replace_all(&text.to_string(), "…").into()
}

/// The wording of an error, which must be of this kind.
#[track_caller]
pub fn message_of(error: impl Borrow<Error>, kind: ErrorKind) -> String {
    let error = error.borrow();
    assert_eq!(error.kind(), kind, "{error}");
    wording(format_args!("{error:#}"))
}
