//! bbolt's file format, which etcd uses: a tree of pages for each bucket of sorted keys.
//!
//! All numbers are little-endian. A node is a page and its overflow pages. It has a header, then a
//! table of elements, then the keys and values that the elements point to.

mod meta;
mod node;
mod read;
mod write;

pub(super) use self::meta::Meta;
pub(super) use self::read::{Bucket, Reader};
pub(super) use self::write::Writer;
