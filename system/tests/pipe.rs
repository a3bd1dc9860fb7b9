//! What the `pipe` example tells a person who gives it a value as a tool printed it.

use std::fs;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::{Value, json};

use testkit::servers::{example, output};
use testkit::support::{ETCD_KEY, assert_says, path};

#[test]
fn it_warns_of_printed_text_that_identity_passes_through_and_shows_hints() {
    let [good, printed] = ["good", "key-line-first"]
        .map(|name| fs::read(path(&format!("tests/slips/values/{name}.value"))).unwrap());
    let request = |data: &[u8]| {
        json!({"op": "read", "resource": "secrets", "key": ETCD_KEY, "data": BASE64.encode(data)}).to_string()
    };
    let input = [&good[..], &printed, &[&good[..], b"\n"].concat()].map(request).join("\n");
    let result = output(example("pipe").arg(path("tests/slips/configs/good.yaml")), input.as_bytes());
    assert!(result.status.success());

    let [replies, warnings] = [result.stdout, result.stderr].map(|text| String::from_utf8(text).unwrap());
    let replies: Vec<Value> = replies.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies[1]["data"], BASE64.encode(&printed));
    assert_says(&replies[2]["error"], "ends in a newline");
    assert_eq!(warnings.lines().count(), 1);
    assert_says(warnings, "was read as plaintext, but it looks like an encrypted value inside other text");
}

#[test]
fn it_compresses_only_if_it_is_given_a_file_for_that() {
    let ask = |flags: &[&str], op: &str, data: &str| {
        let request = json!({"op": op, "resource": "secrets", "key": ETCD_KEY, "data": data}).to_string();
        let mut command = example("pipe");
        command.current_dir(path("tests/fixtures")).arg("../slips/configs/good.yaml").args(flags);
        let result = output(&mut command, request.as_bytes());
        let reply: Value = serde_json::from_slice(&result.stdout).unwrap_or_default();
        (result.status.code().unwrap(), reply["data"].as_str().unwrap_or_default().to_owned(), result.stderr)
    };
    let (on, plain) = (["--compression", "compression.yaml"], BASE64.encode("k8s\0".repeat(100)));
    let (_, stored, warnings) = ask(&on, "write", &plain);
    assert_says(String::from_utf8(warnings).unwrap(), "compressionResources[1].resources[1]");
    assert_eq!(ask(&on, "read", &stored).1, plain);
    assert!(BASE64.decode(ask(&[], "read", &stored).1).unwrap().starts_with(b"\0k8s\x01"));
    assert_eq!(ask(&["--compression", "config.yaml"], "read", &stored).0, 2);
}
