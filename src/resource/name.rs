//! Resource names, as a config writes them.

/// `name` or `name.group`. Either part may be `*`, and the core group is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource<'a> {
    pub(crate) name: &'a str,
    pub(crate) group: &'a str,
}

impl<'a> Resource<'a> {
    pub(crate) const ALL: Self = Self { name: "*", group: "*" };

    pub(crate) fn parse(text: &'a str) -> Self {
        let (name, group) = text.split_once('.').unwrap_or((text, ""));
        Self { name, group }
    }

    pub(crate) fn is_wildcard(self) -> bool {
        self.name == "*"
    }

    /// Whether this name or wildcard takes `other` in.
    #[cfg(feature = "rotation")]
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other || other.wildcards().contains(&self)
    }

    /// The wildcards that cover this, nearest first.
    pub(crate) fn wildcards(self) -> [Self; 2] {
        [Self { name: "*", ..self }, Self::ALL]
    }
}

/// A [`Resource`] as it stands in an etcd key. It is valid UTF-8, but is kept as bytes because making
/// a `str` of them takes as long as looking them up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RawResource<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) group: &'a [u8],
}

impl RawResource<'_> {
    /// The text that [`Resource::parse`] takes.
    pub(crate) fn joined(self) -> String {
        let dot: &[u8] = if self.group.is_empty() { b"" } else { b"." };
        String::from_utf8([self.name, dot, self.group].concat()).unwrap_or_default()
    }
}

impl<'a> From<Resource<'a>> for RawResource<'a> {
    #[inline]
    fn from(Resource { name, group }: Resource<'a>) -> Self {
        Self { name: name.as_bytes(), group: group.as_bytes() }
    }
}
