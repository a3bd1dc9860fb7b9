//! Writing a new file from sorted keys: each bucket's leaves, and then the branches above them.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::os::unix::fs::FileExt;

use super::meta::Meta;
use super::node::{BRANCH, BUCKET, ELEMENT_LEN, HEADER_LEN, Header, LEAF};
use super::read::Bucket;

/// A leaf is padded to whole pages, so short leaves of long values would waste much of the file.
const LEAF_PAGES: usize = 8;

/// Give it each bucket's items in key order, and the buckets in the order of their names.
pub(in crate::backup) struct Writer<'a> {
    out: BufWriter<&'a File>,
    page_size: usize,
    next_page: u64,
    leaf: Draft,
    /// The finished leaves of the current bucket.
    leaves: Vec<Child>,
    /// The name and the header of each finished bucket.
    buckets: Vec<(Vec<u8>, Vec<u8>)>,
}

/// A node's first key, and its page.
type Child = (Vec<u8>, u64);

/// A node that is not yet written.
#[derive(Default)]
struct Draft {
    /// The length of each element's key, and what its table entry says besides.
    elements: Vec<(usize, Payload)>,
    /// The keys and values, end to end.
    data: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Payload {
    Value { len: usize, flags: u32 },
    Page(u64),
}

impl<'a> Writer<'a> {
    pub(in crate::backup) fn new(file: &'a File, page_size: u64) -> io::Result<Self> {
        let (mut out, page_size) = (BufWriter::with_capacity(1 << 20, file), page_size as usize);
        out.write_all(&vec![0; 2 * page_size])?;
        Ok(Self {
            out,
            page_size,
            next_page: 2,
            leaf: Draft::default(),
            leaves: Vec::new(),
            buckets: Vec::new(),
        })
    }

    pub(in crate::backup) fn put(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.put_with_flags(key, value, 0)
    }

    /// Makes the items since the last call the contents of a bucket like `original`.
    pub(in crate::backup) fn end_bucket(&mut self, original: &Bucket) -> io::Result<()> {
        let header = [self.end_tree()?, original.sequence].map(u64::to_le_bytes).concat();
        self.buckets.push((original.name.clone(), header));
        Ok(())
    }

    pub(in crate::backup) fn finish(mut self) -> io::Result<()> {
        for (name, header) in mem::take(&mut self.buckets) {
            self.put_with_flags(&name, &header, BUCKET)?;
        }
        let (root, page_size) = (self.end_tree()?, self.page_size as u64);
        self.out.flush()?;
        for transaction in [0, 1] {
            let meta = Meta { page_size, root, pages: self.next_page, free_list: None, transaction };
            self.out.get_ref().write_all_at(&meta.to_page(), transaction * page_size)?;
        }
        Ok(())
    }

    fn put_with_flags(&mut self, key: &[u8], value: &[u8], flags: u32) -> io::Result<()> {
        let len = self.leaf.len() + ELEMENT_LEN + key.len() + value.len();
        if len > LEAF_PAGES * self.page_size && !self.leaf.elements.is_empty() {
            self.end_leaf()?;
        }
        self.leaf.elements.push((key.len(), Payload::Value { len: value.len(), flags }));
        self.leaf.data.extend_from_slice(key);
        self.leaf.data.extend_from_slice(value);
        Ok(())
    }

    fn end_leaf(&mut self) -> io::Result<()> {
        let mut leaf = mem::take(&mut self.leaf);
        let child = self.write_node(LEAF, &leaf)?;
        self.leaves.push(child);
        leaf.elements.clear();
        leaf.data.clear();
        self.leaf = leaf;
        Ok(())
    }

    /// Gives the tree's root page.
    fn end_tree(&mut self) -> io::Result<u64> {
        self.end_leaf()?;
        let mut level = mem::take(&mut self.leaves);
        while level.len() > 1 {
            let longest_key = level.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
            let per_page = ((self.page_size - HEADER_LEN) / (ELEMENT_LEN + longest_key)).max(4);
            // They are shared out evenly, because bbolt panics at a branch with one child.
            let branches = level.len().div_ceil(per_page);
            let share = |branch: usize| level.len() * branch / branches;
            let parents = (0..branches).map(|i| self.write_branch(&level[share(i)..share(i + 1)]));
            level = parents.collect::<io::Result<_>>()?;
        }
        Ok(level[0].1)
    }

    fn write_branch(&mut self, children: &[Child]) -> io::Result<Child> {
        let elements = children.iter().map(|(key, page)| (key.len(), Payload::Page(*page))).collect();
        let data = children.iter().flat_map(|(key, _)| key).copied().collect();
        self.write_node(BRANCH, &Draft { elements, data })
    }

    fn write_node(&mut self, flags: u16, node: &Draft) -> io::Result<Child> {
        let (id, pages) = (self.next_page, node.len().div_ceil(self.page_size));
        let mut head = Vec::new();
        Header { id, flags, count: node.elements.len() as u16, overflow: pages as u32 - 1 }.write(&mut head);
        let mut key_at = node.len() - node.data.len();
        for &(key_len, payload) in &node.elements {
            let offset = (key_at - head.len()) as u32;
            let (fields, value_len) = match payload {
                Payload::Value { len, flags } => ([flags, offset, key_len as u32, len as u32], len),
                Payload::Page(page) => ([offset, key_len as u32, page as u32, (page >> 32) as u32], 0),
            };
            head.extend(fields.into_iter().flat_map(u32::to_le_bytes));
            key_at += key_len + value_len;
        }
        self.out.write_all(&head)?;
        self.out.write_all(&node.data)?;
        self.out.write_all(&vec![0; pages * self.page_size - node.len()])?;
        self.next_page += pages as u64;
        let first_key_len = node.elements.first().map_or(0, |(key_len, _)| *key_len);
        Ok((node.data[..first_key_len].into(), id))
    }
}

impl Draft {
    fn len(&self) -> usize {
        HEADER_LEN + self.elements.len() * ELEMENT_LEN + self.data.len()
    }
}
