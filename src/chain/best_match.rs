//! Choosing among the results of several entries that match one value.

use crate::error::{Error, ErrorKind, Result};
use crate::format::object::looks_like_object;
use crate::value::Opened;

#[derive(Default)]
pub(super) struct BestMatch {
    /// The first success that a wrong aescbc key could have produced.
    doubtful: Option<Opened>,
    error: Option<Error>,
}

impl BestMatch {
    /// Takes the next entry's result, and gives it back if no later one could be better.
    pub(super) fn add(&mut self, result: Result<Opened>) -> Option<Opened> {
        match result {
            Ok(opened) if opened.authenticated || looks_like_object(&opened.data) => {
                return Some(Opened { is_shadowed: self.doubtful.is_some(), ..opened });
            }
            Ok(opened) => _ = self.doubtful.get_or_insert(opened),
            Err(error) if self.error.as_ref().is_none_or(|kept| doubt(&error) > doubt(kept)) => {
                self.error = Some(error);
            }
            Err(_) => {}
        }
        None
    }

    /// The outcome once every entry has been tried.
    pub(super) fn finish(self) -> Result<Opened> {
        match (self.doubtful, self.error) {
            // The entry that could not be asked may be the right one.
            (_, Some(error)) if error.is_retryable() => Err(error),
            (Some(opened), _) => Ok(opened),
            (None, error) => Err(error.unwrap_or_else(Error::undecryptable)),
        }
    }
}

/// How much room a failure leaves for the value to be good. The failure that leaves the most is reported.
fn doubt(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Undecryptable | ErrorKind::UnknownKey => 0,
        ErrorKind::Unavailable => 2,
        _ => 1,
    }
}
