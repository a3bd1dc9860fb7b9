//! The config that k3s and RKE2 keep in their store, sealed under the server's token. This follows k3s's source.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use k8s_enc::config::{Config, HazardKind, compare};
use k8s_enc::rotation::{Risk, Store};
use k8s_enc::{Chain, Context, Key, Plaintext, Provider};
use serde_json::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::risks::RISKS;
use super::{Result, read_text};

const DIRECTORY: &str = "/bootstrap/";
/// There is one for each token that the cluster has had.
const MAX_VALUES: usize = 1000;
const ROUNDS: u32 = 4096;

/// For a job that leaves values under another key than k3s may have sealed.
#[derive(Args)]
#[command(next_help_heading = RISKS)]
pub(crate) struct Managed {
    /// The token of the k3s or RKE2 server, to see whether that manages the config
    #[arg(long, value_name = "FILE")]
    k3s_token_file: Option<PathBuf>,
    /// Go on although k3s or RKE2 may manage the config
    #[arg(long)]
    allow_managed_config: bool,
}

impl Managed {
    /// Allows the risk if `store` has no sealed config, or one that reads what `result` writes and is not the file that is `replaced`.
    pub(crate) async fn allowed(
        &self,
        store: &impl Store,
        result: &Config,
        replaced: Option<&str>,
    ) -> Result<Option<Risk>> {
        if self.allow_managed_config {
            return Ok(Some(Risk::ManagedConfig));
        }
        let Some(path) = &self.k3s_token_file else { return Ok(None) };
        let Some(sealed) = sealed_config(store, path).await? else { return Ok(Some(Risk::ManagedConfig)) };
        let reads_result =
            compare(&sealed, result)?.iter().all(|hazard| hazard.kind() != HazardKind::UnreadableWriteKey);
        Ok((reads_result && replaced != Some(sealed.hash())).then_some(Risk::ManagedConfig))
    }
}

/// `None` if the server ran without `--secrets-encryption`.
pub(crate) async fn sealed_config(store: &impl Store, token_file: &Path) -> Result<Option<Config>> {
    let (token, records) = (read_text(token_file)?, store.range(DIRECTORY, None, MAX_VALUES).await?.records);
    if records.is_empty() {
        return Err(format!("the store has no key under {DIRECTORY}, so it is not from k3s or RKE2").into());
    }
    // Old clusters sealed it under the whole token or under none, and k3s still tries both.
    let sealed = [password_of(token.trim()), token.trim(), ""].into_iter().find_map(|password| {
        let name = String::from_iter(Sha256::digest(password)[..6].iter().map(|byte| format!("{byte:02x}")));
        Some((records.iter().find(|record| record.key == format!("{DIRECTORY}{name}"))?, password))
    });
    let (record, password) = sealed.ok_or(format!(
        "the token in {token_file:?} is wrong: it is not that of this store's server, or it has been rotated since, and the earlier one is needed"
    ))?;
    let files = open(&record.value, password).and_then(|plain| serde_json::from_slice::<Value>(&plain).ok());
    let damaged = format!("the token is right, but the value under {DIRECTORY} is damaged");
    let file = &files.as_ref().ok_or(&*damaged)?["EncryptionConfig"];
    // Older releases have the content in place of an object.
    let Some(text) = file["Content"].as_str().or(file.as_str()).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    Ok(Some(Config::parse(&Plaintext::from(BASE64_STANDARD.decode(text).map_err(|_| damaged)?)[..])?))
}

/// A token is `K10HASH::USER:PASSWORD`, or the bare password.
fn password_of(token: &str) -> &str {
    let credentials = token.strip_prefix("K10").and_then(|rest| rest.split_once("::"));
    credentials
        .and_then(|(_, credentials)| credentials.split_once(':'))
        .map_or(token, |(_, password)| password)
}

/// The value is `SALT:BASE64`, and what the base64 holds is laid out as the body of an aesgcm value is.
fn open(value: &[u8], password: &str) -> Option<Plaintext> {
    let (salt, body) = str::from_utf8(value).ok()?.split_once(':')?;
    let key = pbkdf2::pbkdf2_hmac_array::<Sha1, 32>(password.as_bytes(), salt.as_bytes(), ROUNDS);
    let chain = Chain::new([Provider::aesgcm([Key::new("token", key)]).ok()?]).ok()?;
    let stored = [&b"k8s:enc:aesgcm:v1:token:"[..], &BASE64_STANDARD.decode(body).ok()?].concat();
    Some(chain.transform_from_storage(stored, &Context::new("")).now().ok()?.data)
}
