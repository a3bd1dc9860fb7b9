//! The storage layer of an async, multi-tenant API server, with a config reload while it serves.
//!
//!     cargo run --example apiserver_storage --features server,testing

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use k8s_enc::config::{CompressionConfig, Config, KmsConfig, LiveChain, Loader, ProviderConfig, Rule};
use k8s_enc::kms::{Service, Version};
use k8s_enc::resource::KcpLayout;
use k8s_enc::testing::FakeKms;
use k8s_enc::{Context, Header, Key, Opened, Plaintext, Secret};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Stands in for etcd: each key's value and revision.
#[derive(Default)]
struct Etcd(Mutex<BTreeMap<String, (Bytes, u64)>>);

impl Etcd {
    fn get(&self, key: &str) -> Option<(Bytes, u64)> {
        self.0.lock().unwrap().get(key).cloned()
    }

    fn list(&self, prefix: &str) -> Vec<(String, Bytes)> {
        let all = self.0.lock().unwrap();
        all.iter()
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(key, (value, _))| (key.clone(), value.clone()))
            .collect()
    }

    /// Writes only if the key is still at `revision`, which is 0 for a new key.
    fn swap(&self, key: &str, revision: u64, value: Bytes) -> bool {
        let mut all = self.0.lock().unwrap();
        let is_unchanged = all.get(key).map_or(0, |(_, revision)| *revision) == revision;
        if is_unchanged {
            all.insert(key.into(), (value, revision + 1));
        }
        is_unchanged
    }
}

/// One resource of one tenant.
#[derive(Clone)]
struct Storage {
    etcd: Arc<Etcd>,
    prefix: String,
    chain: LiveChain,
}

impl Storage {
    async fn get(&self, name: &str) -> Result<Plaintext> {
        let key = format!("{}{name}", self.prefix);
        let (stored, _) = self.etcd.get(&key).ok_or("not found")?;
        Ok(self.chain.transform_from_storage(stored, &Context::new(&key)).await?.data)
    }

    async fn list(&self) -> Result<Vec<Plaintext>> {
        let (keys, stored): (Vec<_>, Vec<_>) = self.etcd.list(&self.prefix).into_iter().unzip();
        let values = stored.into_iter().zip(keys.iter().map(Context::new));
        let results = self.chain.transform_list_from_storage(values).await;
        results.into_iter().map(|opened| Ok(opened?.data)).collect()
    }

    /// Says whether it wrote. An update that changes nothing still rewrites a stale value.
    async fn update(&self, name: &str, object: Bytes) -> Result<bool> {
        let key = format!("{}{name}", self.prefix);
        let cx = Context::new(&key);
        loop {
            let (stored, revision) = self.etcd.get(&key).unzip();
            if let Some(stored) = stored {
                let (data, stale) = self.chain.transform_from_storage(stored, &cx).await?.into_parts();
                if *data == *object && !stale {
                    return Ok(false);
                }
            }
            let stored = self.chain.transform_bytes_to_storage(object.clone(), &cx).await?;
            if self.etcd.swap(&key, revision.unwrap_or(0), stored) {
                return Ok(true);
            }
        }
    }
}

/// Renames the file into place, so that no reader sees half of it.
fn write_config(path: &Path, providers: impl IntoIterator<Item = ProviderConfig>) -> Result<()> {
    let draft = path.with_extension("draft");
    std::fs::write(&draft, Config::new([Rule::new(["secrets"], providers)])?.file())?;
    Ok(std::fs::rename(draft, path)?)
}

#[tokio::main]
async fn main() -> Result<()> {
    const OBJECT: &[u8] = br#"{"kind":"Secret"}"#;
    let (dir, etcd) = (tempfile::tempdir()?, Arc::new(Etcd::default()));
    // With real plugins, the connector is `k8s_enc::grpc::connect`.
    let loader = Loader::new().connector(|_| Ok(Service::v2(FakeKms::new())));
    // Under the default config, nothing is compressed, and what Kubernetes 1.38 has compressed is read.
    let loader = loader.compression(CompressionConfig::default());

    // Each tenant has a file, and so keys, of its own.
    let mut tenants = Vec::new();
    for tenant in ["acme", "globex"] {
        let path = dir.path().join(tenant);
        let local = ProviderConfig::AesGcm(vec![Key::new(format!("{tenant}-1"), Secret::generate()?)]);
        write_config(&path, [local.clone()])?;
        let reloader = loader.watch(&path)?;
        tokio::spawn(reloader.run());
        let prefix = format!("/registry/core/secrets/{tenant}/");
        let chain = reloader.find_chain("secrets").ok_or("the config has no rule for Secrets")?;
        let secrets = Storage { etcd: etcd.clone(), prefix, chain };
        secrets.update("default/db", OBJECT.into()).await?;
        tenants.push((secrets, reloader, path, local));
    }

    let (acme, reloader, path, local) = &tenants[0];
    let client = acme.clone();
    let traffic = tokio::spawn(async move {
        for _ in 0..1000 {
            assert_eq!(*client.get("default/db").await?, *OBJECT);
            assert_eq!(client.list().await?.len(), 1);
            tokio::task::yield_now().await;
        }
        Result::Ok(())
    });

    // One tenant moves to a KMS. `run` would notice within a minute; `reload` does not wait.
    let kms = ProviderConfig::Kms(KmsConfig::new(Version::V2, "vault", "unix:///run/kms.sock"));
    write_config(path, [kms, local.clone()])?;
    reloader.reload().await?;
    reloader.check_health().await?;
    println!("acme has loaded {}", reloader.current().config().hash());

    for (secrets, ..) in &tenants {
        let wrote = secrets.update("default/db", OBJECT.into()).await?;
        for (key, stored) in etcd.list(&secrets.prefix) {
            println!("{key}: a no-op update wrote: {wrote}; now {}", Header::parse(&stored)?);
        }
    }
    traffic.await??;

    // A tool that sees only etcd lets the layout find each key's resource.
    let by_key = reloader.by_key(KcpLayout::new());
    for (key, stored) in etcd.list(&acme.prefix) {
        let Opened { data, stale, .. } = by_key.transform_from_storage(stored, &Context::new(&key)).await?;
        println!("{key}: opened by its key alone; {} bytes, stale: {stale}", data.len());
    }
    println!("1000 gets and lists were served meanwhile");
    Ok(())
}
