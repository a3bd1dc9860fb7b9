//! What the compression layer allocates, and what it leaves behind.

use k8s_enc::compression::{Compressed, Policy};

use super::*;
use crate::support::frames::{forged, frame};

fn inner() -> Chain {
    chain([Provider::aesgcm([key("key1", 1)])])
}

fn layer() -> Compressed<Chain> {
    Compressed::new(inner(), "pods", Policy::deflate(64).unwrap())
}

#[test]
fn a_value_with_no_frame_costs_no_allocation_more() {
    let layer = layer();
    let stored = write(&inner(), OBJECT);
    assert_eq!(allocations(|| layer.transform_to_storage(OBJECT, &cx()).now().unwrap()), 1);
    assert_eq!(allocations(|| layer.transform_from_storage(stored, &cx()).now().unwrap()), 0);
}

#[test]
fn frames_and_what_they_inflate_to_are_wiped_even_if_they_fail() {
    let (layer, long) = (layer(), OBJECT.repeat(3));
    let escaped = [b"\0", OBJECT].concat();
    for plain in [&long, &escaped] {
        let round_trip = || {
            let stored = layer.transform_to_storage(plain, &cx()).now().unwrap();
            layer.transform_from_storage(stored, &cx()).now().unwrap()
        };
        assert_eq!(leaks(round_trip), 0);
    }
    let one_byte_short = write(&inner(), &forged(frame(&long), 9, long.len() as u8 - 1));
    assert_eq!(leaks(|| layer.transform_from_storage(one_byte_short, &cx()).now().unwrap_err()), 0);
}
