//! Stored state is refused on one line, or is read in a way that survives being stored again.

#![no_main]

use k8s_enc::rotation::{Checkpoint, Plan};
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Checkpoint::from_bytes(bytes) {
        Ok(checkpoint) => assert_eq!(Checkpoint::from_bytes(&checkpoint.to_bytes()).unwrap(), checkpoint),
        Err(error) => assert_printable(&error.to_string()),
    }
    match Plan::from_bytes(bytes) {
        Ok(plan) => assert_eq!(*Plan::from_bytes(&plan.to_bytes()).unwrap().to_bytes(), *plan.to_bytes()),
        Err(error) => assert_printable(&error.to_string()),
    }
});
