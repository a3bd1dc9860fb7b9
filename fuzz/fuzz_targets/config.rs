//! A refusal quotes nothing that could be a key. An accepted file builds, survives being written
//! out, and can be rotated away from without a hazard.

#![no_main]

use k8s_enc::config::compare;
use k8s_enc::config::{Config, Loader};
use k8s_enc::rotation::Plan;
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let config = match Config::parse(file) {
        Ok(config) => config,
        Err(error) => {
            assert!(!error.faults().is_empty());
            for fault in error.faults().iter().map(ToString::to_string) {
                assert_printable(&fault);
                // The shortest key has 22 characters before its padding.
                let mut words = fault.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
                assert!(words.all(|word| word.len() < 22 || word == "EncryptionConfiguration"), "{fault}");
            }
            return;
        }
    };
    for written in [config.to_yaml(), config.to_json()] {
        assert_eq!(Config::parse(written).unwrap().rules(), config.rules());
    }
    let registry = Loader::new().allow_unmatched_names().build(config.clone()).unwrap();
    config
        .rules()
        .iter()
        .flat_map(|rule| &rule.resources)
        .for_each(|resource| drop(registry.chain(resource)));
    assert_eq!(compare(&config, &config).unwrap(), []);
    if let Ok(plan) = Plan::new_key(&config, "a new key") {
        assert_eq!(compare(&config, plan.config()).unwrap(), []);
        assert_eq!(compare(plan.config(), plan.archive()).unwrap(), []);
    }
});
