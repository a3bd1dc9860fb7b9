//! KMS v1: `length (u16) ‖ wrapped key ‖ aesgcm body`, with a fresh key for each value.

use std::sync::Arc;

use super::cache::Cache;
use super::common::{Common, bad_answer};
use super::erased::DynV1;
use super::probe::{MaxAge, Probe};
use super::service::method;
use crate::cipher::aescbc::AesCbc;
use crate::cipher::aesgcm::{self, AesGcm};
use crate::error::{Error, Result};
use crate::format::object::looks_like_object;
use crate::observe::{Direction, Event};
use crate::op::Op;
use crate::secret::Secret;
use crate::support::wiped_box::WipedBox;
use crate::value::{Context, Opened, Plaintext, Stored};

pub(super) struct V1 {
    common: Arc<Common>,
    service: Arc<dyn DynV1>,
    keys: Arc<Cache<DataKey>>,
    probe: Arc<Probe>,
}

impl V1 {
    pub(super) fn new(common: Arc<Common>, service: Arc<dyn DynV1>) -> Arc<Self> {
        Arc::new(Self {
            keys: Cache::new(common.clone(), None),
            probe: Probe::new(common.clone()),
            common,
            service,
        })
    }

    pub(super) fn open(self: &Arc<Self>, mut body: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.common.used(Direction::FromStorage, None);
        let wrapped_len = body.pop_front().map(u16::from_be_bytes).map(usize::from);
        let Some(wrapped_len) = wrapped_len.filter(|&len| len <= body.len()) else {
            return Op::ready(Err(Error::undecryptable()));
        };
        let open = move |key: &Arc<DataKey>, mut body: Stored<'_>, cx: &Context<'_>| {
            body.skip(wrapped_len);
            key.open(body, cx).ok_or_else(Error::undecryptable)
        };
        match self.keys.with(|body| &body[..wrapped_len], body, |key, body| open(key, body, cx)) {
            Ok(result) => Op::ready(result),
            Err(body) => {
                let wrapped = &body[..wrapped_len];
                let key = self.keys.fetch(wrapped, Arc::clone(self).unwrap(wrapped.to_vec()));
                let needs = self.common.needs().shared_for(wrapped);
                let (body, etcd_key) = (body.into_owned(), cx.key().to_vec());
                Op::new(async move { open(&key.await?, body, &Context::new(&etcd_key)) }).needing(needs)
            }
        }
    }

    pub(super) fn seal(self: &Arc<Self>, plain: &[u8], cx: &Context<'_>, mut out: Vec<u8>) -> Op<Vec<u8>> {
        self.common.used(Direction::ToStorage, None);
        let (this, plain, etcd_key) = (Arc::clone(self), Plaintext::from(plain), cx.key().to_vec());
        Op::new(async move {
            let key = this.generate()?;
            let (wrapped_len, wrapped) = this.encrypt(&key.secret).await?;
            out.reserve(this.common.prefix.len() + 2 + wrapped.len() + plain.len() + aesgcm::OVERHEAD);
            for part in [this.common.prefix.as_bytes(), &wrapped_len.to_be_bytes(), &wrapped] {
                out.extend_from_slice(part);
            }
            key.gcm.seal(this.common.options.random.array()?, &plain, &Context::new(&etcd_key), &mut out)?;
            this.keys.insert(&wrapped, Arc::new(key));
            Ok(out)
        })
        .needing(self.common.needs())
    }

    /// v1 has no Status, so health is a round trip.
    pub(super) fn check(self: &Arc<Self>, max_age: MaxAge) -> Op<()> {
        let this = Arc::clone(self);
        self.probe.ask(max_age, async move {
            let ping = Secret::from(*b"ping");
            let (_, wrapped) = this.encrypt(&ping).await?;
            if this.decrypt(&wrapped).await? != ping {
                return Err(bad_answer("Decrypt did not give back what Encrypt took"));
            }
            Ok(())
        })
    }

    pub(super) fn purge(&self) {
        self.keys.clear();
        self.probe.forget();
    }

    fn generate(&self) -> Result<DataKey> {
        let stopwatch = self.common.options.hook.start();
        let secret = Secret::generate_from(&self.common.options.random);
        self.common
            .emit(Event::DataKeyGenerated { elapsed: stopwatch.elapsed(), error: secret.as_ref().err() });
        DataKey::new(secret?)
    }

    async fn unwrap(self: Arc<Self>, wrapped: Vec<u8>) -> Result<DataKey> {
        DataKey::new(self.decrypt(&wrapped).await?)
    }

    /// The wrapped key, after its length as a value stores it.
    async fn encrypt(&self, key: &Secret) -> Result<(u16, Vec<u8>)> {
        let wrapped = self.common.call(method::V1_ENCRYPT, self.service.encrypt(key)).await?;
        match u16::try_from(wrapped.len()) {
            Ok(len @ 1..) => Ok((len, wrapped)),
            _ => Err(bad_answer(format_args!("Encrypt gave {} bytes, not 1 to 65535", wrapped.len()))),
        }
    }

    async fn decrypt(&self, wrapped: &[u8]) -> Result<Secret> {
        self.common.call(method::V1_DECRYPT, self.service.decrypt(wrapped)).await
    }
}

struct DataKey {
    gcm: WipedBox<AesGcm>,
    secret: Secret,
}

impl DataKey {
    fn new(secret: Secret) -> Result<Self> {
        let len = secret.expose().len();
        let gcm = AesGcm::new(secret.expose())
            .ok_or_else(|| bad_answer(format_args!("Decrypt gave {len} bytes, which is not an AES key")))?;
        Ok(Self { gcm: WipedBox::new(gcm), secret })
    }

    fn open(&self, body: Stored<'_>, cx: &Context<'_>) -> Option<Opened> {
        if !AesCbc::fits(&body) {
            return Some(Opened::of(self.gcm.open(0, body, cx)?, false, true));
        }
        if let Some(data) = self.gcm.open(0, (&body).into(), cx) {
            return Some(Opened::of(data, false, true));
        }
        // Kubernetes 1.24 and earlier wrote CBC. A damaged GCM body can pass its padding check too.
        let data = AesCbc::new(self.secret.expose())?.open(0, body)?;
        looks_like_object(&data).then_some(Opened::of(data, true, false))
    }
}
