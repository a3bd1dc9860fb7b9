//! The `StorageCompressionConfiguration`.

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::compression::Policy;
use k8s_enc::config::{CompressionConfig, Finding};

use crate::support::frames::*;
use crate::support::*;

#[test]
fn secrets_are_compressed_only_by_name_and_with_a_warning() {
    let mut messages = Vec::new();
    for wildcard in ["*.*", "*."] {
        let all = format!("{{resources: ['{wildcard}'], algorithm: Deflate}}");
        let config = CompressionConfig::parse(file(&all)).unwrap();
        assert_eq!((config.policy("secrets"), config.policy("pods").min_size()), (Policy::NONE, Some(1024)));
        assert_eq!(config.warnings(), []);

        let config =
            CompressionConfig::parse(file(&(all + ", {resources: [secrets.], algorithm: Deflate}"))).unwrap();
        assert_eq!(config.policy("secrets").min_size(), Some(1024));
        let paths = Vec::from_iter(config.warnings().iter().map(Finding::path));
        assert_eq!(paths, ["compressionResources[1].resources[0]"]);
        messages.push(wording(&config.warnings()[0]));
    }
    let spared = CompressionConfig::parse(file("{resources: [secrets], algorithm: None}")).unwrap();
    assert_eq!((spared.warnings(), CompressionConfig::default().policy("pods")), (&[][..], Policy::NONE));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_size_is_a_quantity_that_is_checked_and_then_rounded_up() {
    let size = |text: &str| {
        let config = CompressionConfig::parse(file(&format!(
            "{{resources: [pods], algorithm: Deflate, minSize: {text}}}"
        )));
        config.ok().and_then(|config| config.policy("pods").min_size())
    };
    for (text, bytes) in [
        ("64", 64),
        ("0x100", 256),
        ("64.01", 65),
        ("'63.9999999991'", 64),
        ("1.5Ki", 1536),
        ("0.001Mi", 1049),
        ("' 2k '", 2000),
        ("'1e3'", 1000),
        ("64000m", 64),
        ("1507327", 1_507_327),
        ("null", 1024),
    ] {
        assert_eq!(size(text), Some(bytes), "{text}");
    }
    let long = format!("'{}'", "9".repeat(1 << 20));
    for text in [
        "63",
        "63.5",
        "1507327.5",
        "-100",
        "1K",
        "1KiB",
        "1 Ki",
        "''",
        "[]",
        "true",
        "'1e99999999999'",
        &long,
    ] {
        assert_eq!(size(text), None, "{text:.20}");
    }
    assert_eq!([63, 1_507_328].map(|size| kind(Policy::deflate(size))), [ErrorKind::InvalidInput; 2]);
}

#[test]
fn every_fault_is_given_with_its_place() {
    let mut messages = Vec::new();
    let items = "
- resources: [pods, '*.']
  algorithm: deflate
- resources: [pods, nodes]
  minSize: 1KB
- algorithm: None
  level: 9
";
    let error = CompressionConfig::parse(format!("{HEAD}compressionResources:{items}")).unwrap_err();
    let lines = Vec::from_iter(error.faults().iter().filter_map(Finding::line));
    assert_eq!(lines, [4, 5, 6, 6, 6, 7, 8, 9]);
    messages.push(wording(error));
    messages.push(message_of(
        CompressionConfig::load(path("tests/fixtures/config.yaml")).unwrap_err(),
        ErrorKind::InvalidConfig,
    ));
    assert_snapshot!(messages.join("\n"));
}
