//! Stored state is refused on one line, or is read in a way that survives being stored again.

#![no_main]

use k8s_enc::rotation::{Checkpoint, Plan, Stage};
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Checkpoint::from_bytes(bytes) {
        Ok(checkpoint) => assert_eq!(Checkpoint::from_bytes(&checkpoint.to_bytes()).unwrap(), checkpoint),
        Err(error) => assert_printable(&error.to_string()),
    }
    match Plan::from_bytes(bytes) {
        Ok(mut plan) => {
            assert_eq!(*Plan::from_bytes(&plan.to_bytes()).unwrap().to_bytes(), *plan.to_bytes());
            // With no report and no proof, a plan that has not yet retired its keys never does.
            let had_retired = matches!(plan.stage(), Stage::Remove | Stage::Done);
            while plan.rolled_out([plan.config().hash().to_owned()]).is_ok() || plan.snapshot_taken().is_ok()
            {
            }
            assert_eq!(plan.stage() == Stage::Done, had_retired);
        }
        Err(error) => assert_printable(&error.to_string()),
    }
});
