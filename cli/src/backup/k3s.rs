//! The config that k3s and RKE2 keep in their store, sealed under the server's token. This follows k3s's source.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_enc::backup::Backup;
use k8s_enc::config::Config;
use k8s_enc::{Chain, Context, Key, Plaintext, Provider};
use serde_json::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::common::{Result, read_text};

const DIRECTORY: &str = "/bootstrap/";
const ROUNDS: u32 = 4096;

pub(crate) fn config(backup: &Backup, token_file: &Path) -> Result<Config> {
    let token = read_text(token_file)?;
    let password = password_of(token.trim());
    let name: String = Sha256::digest(password)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    let Some(record) = backup.get(format!("{DIRECTORY}{name}"))? else {
        return Err(match backup.keys(DIRECTORY.as_bytes()).next() {
            Some(_) => {
                format!("the token in {token_file:?} is wrong: it is not that of this backup's server").into()
            }
            None => format!("the backup has no key under {DIRECTORY}, so it is not from k3s or RKE2").into(),
        });
    };
    let files = open(&record.value, password).and_then(|plain| serde_json::from_slice::<Value>(&plain).ok());
    let files = files.ok_or(format!("the token is right, but the value under {DIRECTORY} is damaged"))?;
    // Older releases have the content in place of an object.
    let file = &files["EncryptionConfig"];
    let content =
        file["Content"].as_str().or(file.as_str()).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let content = Plaintext::from(
        content.ok_or("the backup holds no config, as when the server ran without --secrets-encryption")?,
    );
    Ok(Config::parse(&content[..])?)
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
