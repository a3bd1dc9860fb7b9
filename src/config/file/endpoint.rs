//! A KMS plugin's address, read by the rules of Go's `net/url`.
//!
//! The `url` crate follows the WHATWG rules, which accept and resolve other strings.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

/// The longest path that `sockaddr_un` holds on Linux.
const MAX_PATH_LEN: usize = 107;

const NOT_A_URL: &str = "is not a valid URL";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// A file's path, or `@` and the name of an abstract socket.
    pub(crate) address: Vec<u8>,
    has_host: bool,
}

impl Endpoint {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        let rest = match url.split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("unix") => rest,
            _ => return Err("must start with unix://"),
        };
        let rest = rest.split('?').next().unwrap_or(rest);
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None => ("", ""),
        };
        let is_valid = !url.contains(|c: char| c.is_ascii_control())
            && is_authority(authority)
            && escapes(path).chain(escapes(fragment)).all(|escape| escape.is_some());
        if !is_valid {
            return Err(NOT_A_URL);
        }
        let mut address: Vec<u8> = percent_decode_str(path).collect();
        if address.starts_with(b"/@") {
            address.remove(0);
        }
        Ok(Self { address, has_host: !authority.is_empty() })
    }

    /// Why this is surely not the address that was meant.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let max_len = MAX_PATH_LEN + usize::from(self.address.starts_with(b"@"));
        if self.address.is_empty() || self.address.ends_with(b"/") {
            Some("names no socket, so it can never connect; write unix:///path or unix:///@name")
        } else if self.has_host {
            Some("has two slashes, so the first part of the path is dropped; write unix:///path")
        } else if self.address.len() > max_len {
            Some("is longer than the 107 bytes of a socket address, so it can never connect")
        } else {
            None
        }
    }
}

/// The byte that each `%` stands for, or `None` where two hex digits do not follow.
fn escapes(text: &str) -> impl Iterator<Item = Option<u8>> {
    text.split('%').skip(1).map(|after| {
        let digits = after.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u8::from_str_radix(digits, 16).ok()
    })
}

fn is_authority(authority: &str) -> bool {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_common = |c: char| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:%".contains(c);
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    let is_host = match host.strip_prefix('[').map(|rest| rest.rsplit_once(']')) {
        Some(Some((address, port))) => {
            address.split("%25").next().is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok())
                && (port.is_empty() || port.strip_prefix(':').is_some_and(is_port))
        }
        Some(None) => false,
        None => {
            host.chars().all(|c| is_common(c) || "]<>\"".contains(c) || !c.is_ascii())
                && host.rsplit_once(':').is_none_or(|(_, port)| is_port(port))
        }
    };
    is_host
        && escapes(host).all(|byte| byte.is_some_and(|byte| byte == b'%' || !byte.is_ascii()))
        && user.chars().all(|c| is_common(c) || c == '@')
        && escapes(user).all(|byte| byte.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_those_that_go_dials() {
        for (text, address, flawed) in [
            ("unix:///run/kms.sock", "/run/kms.sock", false),
            ("UNIX:/run/kms%2Esock?x#y", "/run/kms.sock", false),
            ("unix:///@kms", "@kms", false),
            ("unix://@kms", "", true),
            ("unix://kms.sock", "", true),
            ("unix:kms.sock", "", true),
            ("unix://run/kms.sock", "/kms.sock", true),
        ] {
            let endpoint = Endpoint::parse(text).unwrap();
            assert_eq!(
                (&endpoint.address[..], endpoint.flaw().is_some()),
                (address.as_bytes(), flawed),
                "{text}"
            );
        }
        for text in
            ["/a", "tcp://a", " unix:///a", "unix:///a\n", "unix:///%zz", "unix://a b/c", "unix://a:b/c"]
        {
            assert!(Endpoint::parse(text).is_err(), "{text}");
        }
    }
}
