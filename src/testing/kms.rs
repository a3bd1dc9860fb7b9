//! A KMS in memory, with faults to inject.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use sha2::{Digest, Sha256};

use crate::cipher::aesgcm::AesGcm;
use crate::cipher::refused;
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::MAX_KEY_ID_LEN;
use crate::kms::{Status, V1Service, V2Service, Wrapped};
use crate::secret::Secret;
use crate::support::sync::locked;
use crate::value::Context;

/// KMS v1 has no key IDs, so it always wraps with this one.
const V1_KEY_ID: &str = "v1";

/// A KMS with both APIs. Clones share its state, so keep one to steer it with.
///
/// It wraps with AES-GCM under the SHA-256 of the key ID, which starts as `kek-1`. So any `FakeKms`,
/// in any release, unwraps what another wrapped.
#[derive(Clone, Debug)]
pub struct FakeKms(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    key_id: String,
    fault: Option<Fault>,
    calls: Calls,
    hanging: Vec<Waker>,
}

/// A way for a [`FakeKms`] to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Every call fails as [`Unavailable`](ErrorKind::Unavailable).
    Down,
    /// Every call waits until the fault is changed.
    Hang,
    /// Status does not say `ok`. The other calls work.
    Unhealthy,
    /// Status gives an empty key ID.
    EmptyKeyId,
    /// Status gives a key ID of 1,025 bytes.
    OversizedKeyId,
    /// Encrypt uses another key than Status names.
    MismatchedKeyId,
    /// Decrypt fails as [`Rejected`](ErrorKind::Rejected), as it would without the right to call it.
    DecryptDenied,
}

/// How many calls a [`FakeKms`] has had, failed ones too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Calls {
    /// Status.
    pub status: usize,
    /// Encrypt, in either API.
    pub encrypt: usize,
    /// Decrypt, in either API.
    pub decrypt: usize,
}

impl FakeKms {
    /// A healthy KMS.
    pub fn new() -> Self {
        let state =
            State { key_id: "kek-1".into(), fault: None, calls: Calls::default(), hanging: Vec::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Rotates to another key. Earlier keys still unwrap.
    pub fn set_key_id(&self, key_id: impl Into<String>) {
        locked(self.0.lock()).key_id = key_id.into();
    }

    /// Starts a fault, or with `None` ends it.
    pub fn set_fault(&self, fault: Option<Fault>) {
        let mut state = locked(self.0.lock());
        state.fault = fault;
        let hanging = std::mem::take(&mut state.hanging);
        drop(state);
        hanging.into_iter().for_each(Waker::wake);
    }

    /// The calls so far.
    pub fn calls(&self) -> Calls {
        locked(self.0.lock()).calls
    }

    /// Counts a call and lets it through, with the key ID and any fault that is left to it.
    async fn admit(&self, counter: fn(&mut Calls) -> &mut usize) -> Result<(String, Option<Fault>)> {
        *counter(&mut locked(self.0.lock()).calls) += 1;
        poll_fn(|cx| {
            let mut state = locked(self.0.lock());
            match state.fault {
                Some(Fault::Hang) => {
                    if !state.hanging.last().is_some_and(|waker| waker.will_wake(cx.waker())) {
                        state.hanging.push(cx.waker().clone());
                    }
                    Poll::Pending
                }
                Some(Fault::Down) => {
                    Poll::Ready(Err(Error::new(ErrorKind::Unavailable, "the fake KMS is down")))
                }
                fault => Poll::Ready(Ok((state.key_id.clone(), fault))),
            }
        })
        .await
    }

    async fn unwrap(&self, key_id: &str, ciphertext: &[u8]) -> Result<Secret> {
        let (_, fault) = self.admit(|calls| &mut calls.decrypt).await?;
        let plain = kek(key_id)?
            .open(0, ciphertext.into(), &Context::new(""))
            .filter(|_| fault != Some(Fault::DecryptDenied));
        plain
            .map(|plain| plain[..].into())
            .ok_or_else(|| Error::new(ErrorKind::Rejected, "the fake KMS refuses to unwrap this"))
    }
}

fn kek(key_id: &str) -> Result<AesGcm> {
    AesGcm::new(&Sha256::digest(key_id)).ok_or_else(refused)
}

/// The nonce comes from the secret, so that seeded runs repeat.
fn wrap(key_id: &str, secret: &Secret) -> Result<Vec<u8>> {
    let nonce = *Sha256::digest(secret.expose()).first_chunk().ok_or_else(refused)?;
    let mut out = Vec::new();
    kek(key_id)?.seal(nonce, secret.expose(), &Context::new(""), &mut out)?;
    Ok(out)
}

impl Default for FakeKms {
    fn default() -> Self {
        Self::new()
    }
}

impl V1Service for FakeKms {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        self.admit(|calls| &mut calls.encrypt).await?;
        wrap(V1_KEY_ID, key)
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        self.unwrap(V1_KEY_ID, ciphertext).await
    }
}

impl V2Service for FakeKms {
    async fn status(&self) -> Result<Status> {
        let (key_id, fault) = self.admit(|calls| &mut calls.status).await?;
        Ok(match fault {
            Some(Fault::Unhealthy) => Status { healthz: "not ok".into(), ..Status::healthy(key_id) },
            Some(Fault::EmptyKeyId) => Status::healthy(""),
            Some(Fault::OversizedKeyId) => Status::healthy("k".repeat(MAX_KEY_ID_LEN + 1)),
            _ => Status::healthy(key_id),
        })
    }

    async fn encrypt(&self, seed: &Secret, _: &str) -> Result<Wrapped> {
        let (mut key_id, fault) = self.admit(|calls| &mut calls.encrypt).await?;
        if fault == Some(Fault::MismatchedKeyId) {
            key_id.push_str("-other");
        }
        Ok(Wrapped::new(&key_id, wrap(&key_id, seed)?))
    }

    async fn decrypt(&self, wrapped: &Wrapped, _: &str) -> Result<Secret> {
        self.unwrap(&wrapped.key_id, &wrapped.ciphertext).await
    }
}
