//! `get` and `decrypt`, which open the values of a live store.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Parser;
use k8s_enc::rotation::{MemoryStore, Record, Scan, Store};
use serde::Deserialize;

use crate::cluster::StoreFlags;
use crate::common::layout::LayoutFlags;
use crate::common::output::{counted, note, say};
use crate::common::report::Output;
use crate::common::{Result, decrypting_registry, manifest, text_of};

const MAX_INPUT_LEN: u64 = 1 << 30;
const PAGE_SIZE: usize = 1000;

/// Prints one value of a live store as a manifest, or lists the keys under a prefix
#[derive(Parser)]
#[command(after_help = example!("get --endpoints http://127.0.0.1:2379 --config encryption.yaml /registry/secrets/default/db"))]
pub(crate) struct Get {
    /// An etcd key, such as /registry/secrets/default/db. If it ends in /, the keys under it are listed
    #[arg(id = "etcd_key", value_name = "KEY")]
    key: String,
    /// The config that opens it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the plaintext's bytes, inflated if they were compressed, and nothing else
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    store: StoreFlags,
}

/// Prints each value in the output of `etcdctl get -w json`, on standard input, as a manifest
#[derive(Parser)]
#[command(
    after_help = "Example:\n  etcdctl get -w json /registry/secrets/default/db | k8s-enc decrypt --config encryption.yaml"
)]
pub(crate) struct Decrypt {
    /// The config that opens them
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Print the bytes of the one plaintext, inflated if they were compressed, and nothing else
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    layout: LayoutFlags,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "header")]
    _header: serde::de::IgnoredAny,
    #[serde(default)]
    kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
}

impl Get {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let cluster = self.store.connect()?;
        if self.key.ends_with('/') {
            return list(&cluster.store, &self.key).await;
        }
        let config = cluster.config_if_any(self.config.as_deref(), output)?;
        let absent =
            || format!("{:?} is not in the store; end a prefix in / to list the keys under it", self.key);
        let record = cluster.store.get(&self.key).await?.ok_or_else(absent)?;
        match config {
            Some(config) => manifest::print(
                &cluster.scan(|_| {}).decrypt(&decrypting_registry(config)?, &record).await?,
                self.raw,
            ),
            None if record.value.starts_with(b"k8s:enc:") => Err("it is encrypted; give --config".into()),
            None => manifest::print(&record.value, self.raw),
        }
    }
}

async fn list(store: &impl Store, prefix: &str) -> Result {
    let mut last = None;
    loop {
        let mut records = store.range(prefix, last.as_deref(), PAGE_SIZE).await?.records;
        records.iter().try_for_each(|record| say(String::from_utf8_lossy(&record.key).escape_debug()))?;
        match records.pop() {
            Some(record) => last = Some(record.key),
            None if last.is_some() => return Ok(()),
            None => return Err(format!("the store has no key under {prefix:?}").into()),
        }
    }
}

impl Decrypt {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let (registry, records) = (decrypting_registry(output.load_config(&self.config)?)?, read_records()?);
        if self.raw && records.len() > 1 {
            return Err(format!("--raw takes one value, and there are {}", records.len()).into());
        }
        let (no_store, mut failed) = (MemoryStore::new(), 0);
        let scan = Scan::new(&no_store).layout(self.layout.layout()?);
        for record in &records {
            let printed = match scan.decrypt(&registry, record).await {
                Ok(plaintext) => manifest::print(&plaintext, self.raw)
                    .map_err(|error| format!("\"{}\": {error}", record.key.escape_ascii())),
                Err(error) => Err(format!("{error:#}")),
            };
            match printed {
                Err(why) if records.len() == 1 => return Err(why.into()),
                Err(why) => {
                    note(why);
                    failed += 1;
                }
                Ok(()) => {}
            }
        }
        if failed > 0 {
            Err(format!("{} of {} could not be printed", counted(failed, "value"), records.len()).into())
        } else {
            Ok(())
        }
    }
}

fn read_records() -> Result<Vec<Record>> {
    // A value alone would not do: the etcd key says which rule opens it, and most providers check it.
    const EXPECTED: &str = "standard input is not the output of `etcdctl get -w json KEY`";
    if io::stdin().is_terminal() {
        return Err(EXPECTED.into());
    }
    let text = text_of(io::stdin(), "standard input", MAX_INPUT_LEN)
        .map_err(|error| format!("{error}; give it the output of `etcdctl get -w json KEY`"))?;
    let Reply { kvs, .. } = serde_json::from_str(&text).map_err(|_| EXPECTED)?;
    if kvs.iter().all(|found| found.value.is_empty()) {
        return Err("etcdctl has given no value; check the key, and leave --keys-only out".into());
    }
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| EXPECTED);
    kvs.into_iter().map(|KeyValue { key, value }| Ok(Record::new(decode(key)?, decode(value)?, 0))).collect()
}
