//! The SHA-256 that ends a snapshot.

use std::fs::File;
use std::os::unix::fs::FileExt;

use sha2::{Digest, Sha256};

use crate::backup::bolt::Meta;
use crate::backup::input::{Input, cut_off, damaged, read_failed};
use crate::error::Result;

const HASH_LEN: u64 = 32;

/// A database's length is a multiple of this. That is how etcd tells whether a hash follows it.
const SECTOR_LEN: u64 = 512;

/// The length of the file without its hash, if it has one.
pub(super) fn database_len(input: &Input) -> u64 {
    if input.len % SECTOR_LEN == HASH_LEN { input.len - HASH_LEN } else { input.len }
}

/// Fails unless the file is whole pages, with or without a hash.
pub(super) fn check_len(input: &Input) -> Result<()> {
    if database_len(input).is_multiple_of(SECTOR_LEN) {
        return Ok(());
    }
    let (found, pages) = (input.len, Meta::stated_len(input)?);
    let lengths = format!("its pages take {pages} bytes and a hash {HASH_LEN} more, and it has {found}");
    if found < pages.saturating_add(HASH_LEN) {
        return Err(cut_off(lengths));
    }
    Err(damaged(format_args!("{lengths}; a terminal or a transfer as text adds bytes")))
}

/// Checks the hash, if there is one.
pub(super) fn check(input: &Input) -> Result<()> {
    let len = database_len(input);
    if len < input.len && input.read(len, HASH_LEN as usize)? != of(&input.file, len)? {
        return Err(damaged("the hash at its end does not match"));
    }
    Ok(())
}

pub(super) fn of(file: &File, len: u64) -> Result<[u8; HASH_LEN as usize]> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 128 << 10]);
    for at in (0..len).step_by(buffer.len()) {
        let chunk_len = (len - at).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..chunk_len], at).map_err(read_failed)?;
        hasher.update(&buffer[..chunk_len]);
    }
    Ok(hasher.finalize().into())
}
