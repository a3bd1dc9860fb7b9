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

    /// The text that [`parse`](Self::parse) takes.
    pub(crate) fn joined(self) -> String {
        if self.group.is_empty() { self.name.into() } else { [self.name, self.group].join(".") }
    }

    pub(crate) fn is_wildcard(self) -> bool {
        self.name == "*"
    }

    /// The wildcards that cover this, nearest first.
    pub(crate) fn wildcards(self) -> [Self; 2] {
        [Self { name: "*", ..self }, Self::ALL]
    }
}
