//! From a tree to rules: the file's schema.

use super::duration;
use super::fields::{Field, Reader};
use super::hints;
use super::model::{API_VERSION, KIND, KmsConfig, ProviderConfig, Rule};
use crate::cipher::Algorithm;
use crate::kms::Version;
use crate::secret::Key;
use crate::support::base64;

pub(super) fn rules(reader: &mut Reader, root: &Field<'_>) -> Vec<Rule> {
    let [api_version, kind, resources] = reader.map(root, ["apiVersion", "kind", "resources"]);
    let version = reader.text(&api_version);
    match reader.text(&kind) {
        Some(KIND) if version == Some(API_VERSION) => {}
        Some("EncryptionConfig") if matches!(version, Some("v1" | "/v1")) => {}
        Some("EncryptionConfig") => {
            reader.fault(&kind, format_args!("must be {KIND}, unless apiVersion is v1"))
        }
        found => {
            if version != Some(API_VERSION) {
                reader.fault(&api_version, format_args!("must be {API_VERSION}"));
            }
            if found != Some(KIND) {
                reader.fault(&kind, format_args!("must be {KIND}"));
            }
        }
    }
    reader.list(&resources, rule)
}

fn rule(reader: &mut Reader, field: &Field<'_>) -> Rule {
    let [resources, providers] = reader.map(field, ["resources", "providers"]);
    Rule { resources: reader.list(&resources, text), providers: reader.list(&providers, provider) }
}

fn provider(reader: &mut Reader, field: &Field<'_>) -> ProviderConfig {
    let kinds = reader.map(field, ["aescbc", "aesgcm", "secretbox", "kms", "identity"]);
    match kinds.iter().filter(|kind| kind.is_present()).count() {
        0 => reader.fault(field, "needs one of aescbc, aesgcm, secretbox, kms, or identity: {}"),
        1 => {}
        _ => reader.fault(field, "has more than one provider; start each with its own -"),
    }
    match &kinds {
        [aescbc, ..] if aescbc.is_present() => local(reader, aescbc, Algorithm::AesCbc),
        [_, aesgcm, ..] if aesgcm.is_present() => local(reader, aesgcm, Algorithm::AesGcm),
        [_, _, secretbox, ..] if secretbox.is_present() => local(reader, secretbox, Algorithm::Secretbox),
        [.., plugin, _] if plugin.is_present() => ProviderConfig::Kms(kms(reader, plugin)),
        [.., identity] => {
            let [] = reader.map(identity, []);
            ProviderConfig::Identity
        }
    }
}

fn local(reader: &mut Reader, field: &Field<'_>, algorithm: Algorithm) -> ProviderConfig {
    let [keys] = reader.map(field, ["keys"]);
    ProviderConfig::with_keys(algorithm, reader.list(&keys, |reader, field| key(reader, field, algorithm)))
}

fn key(reader: &mut Reader, field: &Field<'_>, algorithm: Algorithm) -> Key {
    let [name, secret] = reader.map(field, ["name", "secret"]);
    let name = text(reader, &name);
    let encoded = reader.text(&secret);
    let Some(bytes) = base64::decode(encoded.unwrap_or_default()) else {
        reader.fault(&secret, "is not standard base64 with padding");
        return Key::new(name, Vec::new());
    };
    reader.note(&secret, hints::of_secret(&bytes, algorithm));
    Key::new(name, &bytes[..])
}

fn kms(reader: &mut Reader, field: &Field<'_>) -> KmsConfig {
    let [api_version, name, endpoint, timeout, cache_size] =
        reader.map(field, ["apiVersion", "name", "endpoint", "timeout", "cachesize"]);
    let version = match reader.text(&api_version) {
        None | Some("" | "v1") => Version::V1,
        Some("v2") => Version::V2,
        Some(_) => {
            reader.fault(&api_version, "must be v1 or v2");
            Version::V1
        }
    };
    let mut kms = KmsConfig::new(version, text(reader, &name), text(reader, &endpoint));
    match reader.text(&timeout).map(duration::parse) {
        Some(Some(duration)) => kms.timeout = duration,
        Some(None) => reader.fault(&timeout, "is not a duration such as 3s, 500ms or 1m30s"),
        None => {}
    }
    kms.cache_size = reader.integer(&cache_size);
    kms
}

pub(super) fn text(reader: &mut Reader, field: &Field<'_>) -> String {
    let text = reader.text(field).unwrap_or_default();
    reader.note(field, hints::of_name(text));
    text.into()
}
