//! Any bytes come back through the compression layer, no frame inflates past the limit, and a tool and a server
//! see the same in one. The input is also tried as a compression config.

#![no_main]

use k8s_enc::compression::{Compressed, Content, MAX_INFLATED_LEN, Policy};
use k8s_enc::config::CompressionConfig;
use k8s_enc::testing::Generator;
use k8s_enc::{Chain, Context};
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (layer, cx) =
        (Compressed::new(Chain::identity(), "pods", Policy::deflate(64).unwrap()), Context::new("/key"));
    let read = |stored: &[u8]| layer.transform_from_storage(stored, &cx).now();
    if let Ok(stored) = layer.transform_to_storage(input, &cx).now() {
        let opened = read(&stored).unwrap();
        assert!(opened.data == input && !opened.stale);
    }

    let mut generator = Generator::new(input, 0);
    let (plain, frame) = generator.frame();
    assert!(read(&frame).unwrap().data == plain);
    let once = generator.frame_near_miss(&frame);
    let twice = generator.frame_near_miss(&once);
    for missed in [&once[..], &twice, input].into_iter().filter(|bytes| bytes.starts_with(b"\0k8s")) {
        match (read(missed), Content::of(missed)) {
            (Ok(opened), Ok(content)) => {
                assert!(
                    opened.data == content.bytes() && opened.data.len() <= MAX_INFLATED_LEN.max(missed.len())
                );
            }
            (opened, content) => assert_eq!(opened.unwrap_err().kind(), content.unwrap_err().kind()),
        }
    }

    if let Err(error) = CompressionConfig::parse(input) {
        error.faults().iter().for_each(|fault| assert_printable(&fault.to_string()));
    }
});
