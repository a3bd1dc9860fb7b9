//! What the end of an encrypted value tells of the tools that it has passed through.

const LEN: usize = 32;
const BLOCK_LEN: usize = 16;

/// The length and last bytes of a body. They are copied before it is opened, because opening may
/// overwrite it, and nothing that decryption made may shape a message.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    /// Zeros if the body is too short, which is a sign of nothing.
    last: [u8; LEN],
    body_len: usize,
}

/// What an intact body looks like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Body {
    /// Random bytes, in whole AES blocks.
    Blocks,
    /// Random bytes of any length.
    Random,
    /// A KMS v2 message, which may end in a plugin's text.
    Envelope,
}

/// A reason why a value may not open.
pub(crate) enum Sign {
    /// An intact value all but never looks like this.
    Strong(&'static str),
    /// It may be chance, or have other causes.
    Weak(&'static str),
}

impl Ending {
    #[inline]
    pub(crate) fn of(stored: &[u8], prefix_len: usize) -> Self {
        // A value with no prefix is plaintext, of which no copy may be left behind.
        let body = stored.get(prefix_len..).filter(|_| prefix_len > 0).unwrap_or_default();
        Self { last: body.last_chunk().copied().unwrap_or_default(), body_len: body.len() }
    }

    pub(crate) fn sign(&self, body: Body) -> Option<Sign> {
        self.turned_to_text(body).map(Sign::Strong).or_else(|| match body {
            Body::Blocks => self.broken_blocks(),
            Body::Random | Body::Envelope => (self.line_end_len() > 0).then_some(Sign::Weak(
                "it ends in a newline, which may be chance, but `etcdctl get --print-value-only`, echo, SQL \
                 clients and editors add one; try it without",
            )),
        })
    }

    /// Fewer than one run of 32 random bytes in a million passes any of these tests.
    fn turned_to_text(&self, body: Body) -> Option<&'static str> {
        // The copy may start inside a character.
        let start = self.last.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        let text = str::from_utf8(&self.last[start..]).ok().filter(|text| !text.contains("\0\0\0\0"))?;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            Some(
                "it has Unicode replacement characters, so something has read it as UTF-8 text and lost \
                 bytes; fetch it again in hex or base64, and decode that",
            )
        } else if body == Body::Envelope {
            None
        } else {
            Some(
                "it ends in text where random bytes belong, so a terminal, an editor or another tool has \
                 probably escaped or converted it; fetch it again in hex or base64, and decode that",
            )
        }
    }

    fn broken_blocks(&self) -> Option<Sign> {
        match self.body_len % BLOCK_LEN {
            0 => None,
            extra if extra <= self.line_end_len() => Some(Sign::Strong(
                "it ends in a newline that `etcdctl get --print-value-only`, echo, an SQL client or an editor \
                 has probably added; try it without",
            )),
            _ => Some(Sign::Weak(
                "it is not a whole number of blocks, so bytes were probably lost or added: a shell's $(...) \
                 drops NUL bytes, sqlite3 stops at one, mysql escapes them, and editors change line ends",
            )),
        }
    }

    /// How many bytes of line ends come last.
    fn line_end_len(&self) -> usize {
        let count = self.last.iter().rev().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        if self.last.ends_with(b"\n") { count } else { 0 }
    }
}
