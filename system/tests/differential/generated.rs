//! The generators' promises about configs, put to the Go library.

use k8s_enc::testing::Generator;

use super::start;

#[test]
fn go_accepts_each_generated_config_and_refuses_each_invalid_one() {
    let (mut go, mut rng, cases) = start();
    for _ in 0..cases / 10 {
        let mut generator = Generator::new(&[], rng.u64(..));
        for config in [generator.config().unwrap(), generator.case().unwrap().config().unwrap()] {
            assert_eq!(go.load(config.file(), true), Ok(()), "{}", config.file().escape_ascii());
        }
        let invalid = generator.invalid_config().unwrap();
        assert!(go.load(&invalid, true).is_err(), "{}", invalid.escape_ascii());
    }
}
