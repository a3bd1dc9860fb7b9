//! What the `pipe` example tells a person who gives it a value as a tool printed it.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::{Value, json};

use crate::servers::{example, output};
use crate::support::{ETCD_KEY, assert_says, path};

#[test]
fn it_warns_of_printed_text_that_identity_passes_through_and_shows_hints() {
    let [good, printed] = ["good", "key-line-first"]
        .map(|name| fs::read(path(&format!("tests/slips/values/{name}.value"))).unwrap());
    let request = |data: &[u8]| {
        json!({"op": "read", "resource": "secrets", "key": ETCD_KEY, "data": BASE64.encode(data)}).to_string()
    };
    let input = [&good[..], &printed, &[&good[..], b"\n"].concat()].map(request).join("\n");
    let result =
        output(Command::new(example("pipe")).arg(path("tests/slips/configs/good.yaml")), input.as_bytes());
    assert!(result.status.success());

    let [replies, warnings] = [result.stdout, result.stderr].map(|text| String::from_utf8(text).unwrap());
    let replies: Vec<Value> = replies.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies[1]["data"], BASE64.encode(&printed));
    assert_says(&replies[2]["error"], "ends in a newline");
    assert_eq!(warnings.lines().count(), 1);
    assert_says(warnings, "was read as plaintext, but it looks like an encrypted value after a line");
}
