//! Walking the trees of a file, and each of its pages at most once.

use std::ops::Range;

use super::meta::Meta;
use super::node::{FREE_LIST, HEADER_LEN, Header, LEAF, Node};
use crate::backup::input::{Input, array, damaged};
use crate::error::{Error, Result};

/// A branch has at least two children, so no real tree is this deep.
const MAX_DEPTH: usize = 48;

/// etcd has a dozen.
const MAX_BUCKETS: usize = 256;

/// A bucket's root page and its sequence number. If the page is 0, the bucket's one leaf follows.
const BUCKET_HEADER_LEN: usize = 16;

pub(in crate::backup) struct Bucket {
    pub(in crate::backup) name: Vec<u8>,
    pub(in crate::backup) sequence: u64,
    root: Root,
}

enum Root {
    Page(u64),
    Inline { at: u64, len: u64 },
}

pub(in crate::backup) struct Item<'a> {
    pub(in crate::backup) key: &'a [u8],
    pub(in crate::backup) value: &'a [u8],
    /// The value's offset in the file.
    pub(in crate::backup) at: u64,
    is_bucket: bool,
}

pub(in crate::backup) struct Reader<'a> {
    input: &'a Input,
    meta: Meta,
    /// A bit for each page that has been reached.
    reached: Vec<u64>,
    /// If they are wanted: the ends of nodes, where those are not known to be zero.
    unused: Option<Vec<Range<u64>>>,
}

/// The latest key of a walk, by which the order of the next is checked.
#[derive(Default)]
struct Latest {
    key: Vec<u8>,
    /// Then the next key must be the same: a branch has the first key of each child.
    is_of_branch: bool,
}

impl<'a> Reader<'a> {
    pub(in crate::backup) fn new(input: &'a Input, meta: Meta) -> Self {
        Self { input, meta, reached: vec![0; meta.pages.div_ceil(64) as usize], unused: None }
    }

    /// Has [`unreached`](Self::unreached) also give what nodes have after their last elements.
    pub(in crate::backup) fn noting_unused(self) -> Self {
        Self { unused: Some(Vec::new()), ..self }
    }

    pub(in crate::backup) fn buckets(&mut self) -> Result<Vec<Bucket>> {
        let mut buckets = Vec::new();
        let root = self.node(self.meta.root)?;
        self.walk(root, 0, &mut Latest::default(), &mut |Item { key, value, at, is_bucket }| {
            let page = u64::from_le_bytes(array(value, 0));
            let min_len = BUCKET_HEADER_LEN + if page == 0 { HEADER_LEN } else { 0 };
            if !is_bucket || value.len() < min_len || buckets.len() == MAX_BUCKETS {
                return Err(damaged("its list of buckets is malformed"));
            }
            let (at, len) = (at + BUCKET_HEADER_LEN as u64, (value.len() - BUCKET_HEADER_LEN) as u64);
            let root = if page == 0 { Root::Inline { at, len } } else { Root::Page(page) };
            buckets.push(Bucket { name: key.into(), sequence: u64::from_le_bytes(array(value, 8)), root });
            Ok(())
        })?;
        Ok(buckets)
    }

    /// Shows `visit` each item of `bucket`, in key order.
    pub(in crate::backup) fn for_each(
        &mut self,
        bucket: &Bucket,
        mut visit: impl FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        let root = match bucket.root {
            Root::Page(page) => self.node(page)?,
            Root::Inline { at, len } => Node::new(self.input, at, len, self.input.read(at, HEADER_LEN)?),
        };
        self.walk(root, 0, &mut Latest::default(), &mut |item| {
            if item.is_bucket {
                return Err(Error::invalid_input(
                    "it is a bbolt database with nested buckets, so not etcd's",
                ));
            }
            visit(item)
        })
    }

    /// The parts of the first `len` bytes that no walk has reached, apart from the meta pages.
    pub(in crate::backup) fn unreached(&self, len: u64) -> Vec<Range<u64>> {
        let (size, mut parts) = (self.meta.page_size, Vec::<Range<u64>>::new());
        for page in (2..len.div_ceil(size)).filter(|&page| !self.is_reached(page)) {
            let (start, end) = (page * size, len.min((page + 1) * size));
            match parts.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => parts.push(start..end),
            }
        }
        parts.extend(self.unused.iter().flatten().cloned());
        parts
    }

    /// After every bucket has been walked: fails unless the free list, if there is one, has just the other pages.
    pub(in crate::backup) fn check_free_list(&mut self) -> Result<()> {
        let Some(page) = self.meta.free_list else { return Ok(()) };
        let (mut node, mut at) = (self.node(page)?, page * self.meta.page_size + HEADER_LEN as u64);
        let (end, mut count, is_list) =
            (node.end, u64::from(node.header.count), node.header.flags == FREE_LIST);
        let mut next = || {
            at += 8;
            (at <= end)
                .then(|| node.bytes(at - 8, 8).ok().map(|bytes| u64::from_le_bytes(array(bytes, 0))))?
        };
        // A count that does not fit into the header comes first.
        if count == u64::from(u16::MAX) {
            count = next().unwrap_or(0);
        }
        let free = (2..self.meta.pages).filter(|&page| !self.is_reached(page));
        if is_list && free.map(Some).eq((0..count).map(|_| next())) {
            return Ok(());
        }
        Err(damaged("its list of free pages disagrees with its trees"))
    }

    fn walk(
        &mut self,
        mut node: Node<'a>,
        depth: usize,
        latest: &mut Latest,
        visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        if depth == MAX_DEPTH {
            return Err(node.damaged("is too deep in its tree"));
        }
        let is_leaf = node.header.flags == LEAF;
        let (elements, rest) = node.elements()?;
        if elements.is_empty() && depth > 0 {
            return Err(node.damaged("is empty"));
        }
        for element in elements {
            let (key, value) = node.key_and_value(&element)?;
            if latest.is_of_branch && key != latest.key {
                return Err(node.damaged("does not start with the key that its parent has for it"));
            }
            if !latest.is_of_branch && key <= &latest.key[..] {
                return Err(node.damaged("has keys out of order"));
            }
            key.clone_into(&mut latest.key);
            latest.is_of_branch = !is_leaf;
            if is_leaf {
                visit(Item { key, value, at: element.at + key.len() as u64, is_bucket: element.is_bucket })?;
            } else {
                let child = self.node(element.child)?;
                self.walk(child, depth + 1, latest, visit)?;
            }
        }
        if let Some(unused) = &mut self.unused
            && (rest.end - rest.start > self.meta.page_size || !node.is_zero(rest.clone())?)
        {
            unused.push(rest);
        }
        Ok(())
    }

    fn node(&mut self, page: u64) -> Result<Node<'a>> {
        let Meta { page_size, pages, .. } = self.meta;
        if !(2..pages).contains(&page) {
            return Err(damaged(format_args!("it points to page {page}, which is out of range")));
        }
        let first_page = self.input.read(page * page_size, page_size as usize)?;
        let Header { id, overflow, .. } = Header::parse(&first_page);
        let end = page + 1 + u64::from(overflow);
        if id != page {
            return Err(damaged(format_args!("page {page} has another page's header, or none")));
        }
        if end > pages {
            return Err(damaged(format_args!("page {page} has an overflow count out of range")));
        }
        for page in page..end {
            if self.is_reached(page) {
                return Err(damaged(format_args!("page {page} is reached twice, as in a cycle of pages")));
            }
            self.reached[(page / 64) as usize] |= 1 << (page % 64);
        }
        Ok(Node::new(self.input, page * page_size, (end - page) * page_size, first_page))
    }

    fn is_reached(&self, page: u64) -> bool {
        self.reached.get((page / 64) as usize).is_some_and(|bits| bits >> (page % 64) & 1 == 1)
    }
}
