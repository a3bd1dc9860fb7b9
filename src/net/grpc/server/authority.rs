//! Letting in clients that send the socket's path as `:authority`.
//!
//! kube-apiserver's KMS v1 client does, and so do its v2 client in older releases and etcd's client. The HTTP/2 library
//! resets such a request, and has no setting for it. So the header is renamed to `user-agent` on its way
//! in, where nothing reads it.
//!
//! HPACK (RFC 7541) gives both names by an index in one byte, and they are equally long. Changing that
//! byte therefore keeps every length and the two sides' header tables in step, with nothing decoded.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const PREFACE_LEN: usize = 24;
/// HTTP/2's default, which the server does not raise.
const MAX_FRAME_LEN: usize = 16 << 10;

const HEADERS: u8 = 1;
const HAS_PADDING: u8 = 0x08;
const HAS_PRIORITY: u8 = 0x20;

/// The first bytes of fields that join the header table, with names 1 and 58 of the static one.
const AUTHORITY: u8 = 0x40 | 1;
const USER_AGENT: u8 = 0x40 | 58;

/// The stream to serve, and the work that feeds it until the client has gone.
pub fn hide_authority(
    stream: impl AsyncRead + AsyncWrite,
) -> (impl AsyncRead + AsyncWrite + Unpin, impl Future<Output = io::Result<()>>) {
    let (from_client, to_client) = tokio::io::split(stream);
    let (to_server, relayed) = tokio::io::duplex(MAX_FRAME_LEN);
    (tokio::io::join(relayed, to_client), relay(BufReader::new(from_client), to_server))
}

async fn relay(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = vec![0; PREFACE_LEN];
    from.read_exact(&mut buffer).await?;
    to.write_all(&buffer).await?;
    loop {
        let mut header = [0; 9];
        from.read_exact(&mut header).await?;
        let [high, middle, low, kind, flags, ..] = header;
        let len = u32::from_be_bytes([0, high, middle, low]) as usize;
        if len > MAX_FRAME_LEN {
            return Err(io::ErrorKind::InvalidData.into());
        }
        buffer.resize(len, 0);
        from.read_exact(&mut buffer).await?;
        if kind == HEADERS {
            rename(flags, &mut buffer);
        }
        to.write_all(&header).await?;
        to.write_all(&buffer).await?;
    }
}

/// Renames `:authority` only as the fourth field, where Go puts it. A request has four pseudo-headers,
/// and no ordinary header may come before any of them.
fn rename(flags: u8, payload: &mut [u8]) {
    let start = usize::from(flags & HAS_PADDING != 0) + 5 * usize::from(flags & HAS_PRIORITY != 0);
    let Some(mut rest) = payload.get(start..) else { return };
    for _ in 0..3 {
        if skip_field(&mut rest).is_none() {
            return;
        }
    }
    if rest.first() == Some(&AUTHORITY) {
        payload[payload.len() - rest.len()] = USER_AGENT;
    }
}

fn skip_field(rest: &mut &[u8]) -> Option<()> {
    // A change of the table's size is no field.
    while rest.first()? >> 5 == 0b001 {
        take_integer(rest, 5)?;
    }
    let name_index = match rest.first()? {
        0x80.. => return take_integer(rest, 7).map(drop),
        0x40.. => take_integer(rest, 6)?,
        _ => take_integer(rest, 4)?,
    };
    if name_index == 0 {
        skip_string(rest)?;
    }
    skip_string(rest)
}

fn skip_string(rest: &mut &[u8]) -> Option<()> {
    let len = take_integer(rest, 7)?;
    rest.split_off(..len).map(drop)
}

/// An integer that starts in the low `bits` of a byte. `None` if it is cut short, or too long for a frame.
fn take_integer(rest: &mut &[u8], bits: u32) -> Option<usize> {
    let full = (1 << bits) - 1;
    let mut value = usize::from(*rest.split_off_first()?) & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = rest.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(flags: u8, payload: &[u8]) -> Vec<u8> {
        let mut payload = payload.to_vec();
        rename(flags, &mut payload);
        payload
    }

    #[test]
    fn the_fourth_field_is_renamed_whatever_comes_before_it() {
        let long_path = [&b"\x83\x86\x44\x7f\x81\x01"[..], &[AUTHORITY; 256]].concat();
        for (flags, before) in [
            (0, &b"\x83\x86\x45\x02/A"[..]),
            (0, b"\x20\x3f\xe1\x1f\x83\x86\xff\x01"),
            (0, b"\x83\x86\x00\x05:path\x01/"),
            (0, &long_path),
            (HAS_PADDING | HAS_PRIORITY, b"\0AAAAA\x83\x86\xbe"),
        ] {
            assert_eq!(renamed(flags, &[before, b"A\x02/a"].concat()), [before, b"z\x02/a"].concat());
            for len in 0..=before.len() {
                assert_eq!(renamed(flags, &before[..len]), before[..len]);
            }
        }
    }

    #[test]
    fn an_authority_that_another_pseudo_header_follows_is_left() {
        let payload = b"\x83\x86A\x09localhost\x44\x01/";
        assert_eq!(renamed(0, payload), payload);
    }

    #[test]
    fn any_payload_keeps_all_but_one_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let byte = |_| random.choice([0, 1, 0x20, 0x3f, 0x41, 0x7f, 0x83, 0xff]).unwrap();
            let payload: Vec<u8> = (0..16).map(byte).collect();
            let changes =
                payload.iter().zip(renamed(random.u8(..), &payload)).filter(|(old, new)| *old != new);
            assert!(matches!(changes.collect::<Vec<_>>()[..], [] | [(&AUTHORITY, USER_AGENT)]));
        }
    }
}
