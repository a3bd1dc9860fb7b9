//! A config's keys, in words.

use std::collections::HashSet;

use k8s_enc::config::{Config, ProviderConfig};

/// What one rule does for some resources. All of it is escaped.
pub(crate) struct Usage {
    pub(crate) resources: String,
    /// `None` if an earlier rule names them too, since that one's key writes.
    pub(crate) writer: Option<String>,
    pub(crate) readers: Vec<String>,
}

pub(crate) fn usages(config: &Config) -> Vec<Usage> {
    let (mut seen, mut usages) = (HashSet::new(), Vec::new());
    for rule in config.rules() {
        let (new, repeated): (Vec<&str>, _) =
            rule.resources.iter().map(String::as_str).partition(|&name| seen.insert(name));
        for (names, writes) in
            [(new, true), (repeated, false)].into_iter().filter(|(names, _)| !names.is_empty())
        {
            let mut readers = keys_of(&rule.providers);
            let writer = writes.then(|| readers.remove(0));
            usages.push(Usage { resources: names.join(", ").escape_debug().to_string(), writer, readers });
        }
    }
    usages
}

/// Each key in order, escaped.
pub(crate) fn keys_of(providers: &[ProviderConfig]) -> Vec<String> {
    let describe = |provider: &ProviderConfig| match provider {
        ProviderConfig::AesCbc(keys) | ProviderConfig::AesGcm(keys) | ProviderConfig::Secretbox(keys) => {
            keys.iter().map(|key| format!("{} {:?}", provider.kind(), key.name())).collect()
        }
        ProviderConfig::Kms(kms) => vec![format!("kms {} {:?}", kms.version, kms.name)],
        _ => vec![provider.kind().into()],
    };
    providers.iter().flat_map(describe).collect()
}
