//! Where each field's name belongs, whatever its indentation.

/// How deep a mapping lies. Each is the value, or an item of the value, of a field of the one before.
pub(super) const ROOT: usize = 0;
pub(super) const RULE: usize = 1;
pub(super) const PROVIDER: usize = 2;
const SETTINGS: usize = 3;
pub(super) const KEY: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) name: &'static str,
    pub(super) depth: usize,
    /// The fields that can hold it.
    pub(super) parents: &'static [&'static str],
}

const fn place(name: &'static str, depth: usize, parents: &'static [&'static str]) -> Place {
    Place { name, depth, parents }
}

/// The shallower place of a name comes first.
const PLACES: [Place; 18] = [
    place("apiVersion", ROOT, &[]),
    place("kind", ROOT, &[]),
    place("resources", ROOT, &[]),
    place("resources", RULE, &["resources"]),
    place("providers", RULE, &["resources"]),
    place("aescbc", PROVIDER, &["providers"]),
    place("aesgcm", PROVIDER, &["providers"]),
    place("secretbox", PROVIDER, &["providers"]),
    place("kms", PROVIDER, &["providers"]),
    place("identity", PROVIDER, &["providers"]),
    place("keys", SETTINGS, &["aescbc", "aesgcm", "secretbox"]),
    place("apiVersion", SETTINGS, &["kms"]),
    place("name", SETTINGS, &["kms"]),
    place("endpoint", SETTINGS, &["kms"]),
    place("timeout", SETTINGS, &["kms"]),
    place("cachesize", SETTINGS, &["kms"]),
    place("name", KEY, &["keys"]),
    place("secret", KEY, &["keys"]),
];

impl Place {
    pub(super) fn is_in_list_item(self) -> bool {
        matches!(self.depth, RULE | PROVIDER | KEY)
    }
}

pub(super) fn places(name: &str) -> impl Iterator<Item = Place> {
    PLACES.into_iter().filter(move |place| place.name == name)
}

/// Our own copy of `name`, if it is a field's. Only that may be shown.
pub(super) fn known(name: &str) -> Option<&'static str> {
    places(name).next().map(|place| place.name)
}
