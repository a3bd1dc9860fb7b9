//! The messages of both KMS APIs. None has a `Debug`, since some hold keys.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::secret::Secret;
use crate::value::Plaintext;

pub(super) const V1_VERSION_METHOD: &str = "/v1beta1.KeyManagementService/Version";
pub(super) const V1_VERSION: &str = "v1beta1";

/// Version's request and reply; with `data`, Encrypt's and Decrypt's request.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct V1Request {
    #[prost(string, tag = 1)]
    pub(super) version: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) data: Bytes,
}

/// The reply to v1's Encrypt and Decrypt, and to v2's Decrypt.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct Data {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) data: Bytes,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct StatusReply {
    #[prost(string, tag = 1)]
    pub(super) version: String,
    #[prost(string, tag = 2)]
    pub(super) healthz: String,
    #[prost(string, tag = 3)]
    pub(super) key_id: String,
}

/// Decrypt's request; without the last two fields, Encrypt's.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct V2Request {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) data: Bytes,
    #[prost(string, tag = 2)]
    pub(super) uid: String,
    #[prost(string, tag = 3)]
    pub(super) key_id: String,
    #[prost(btree_map = "string, bytes", tag = 4)]
    pub(super) annotations: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct EncryptReply {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) ciphertext: Vec<u8>,
    #[prost(string, tag = 2)]
    pub(super) key_id: String,
    #[prost(btree_map = "string, bytes", tag = 3)]
    pub(super) annotations: BTreeMap<String, Vec<u8>>,
}

pub(super) fn wiped(secret: &Secret) -> Bytes {
    Plaintext::from(secret.expose()).into_bytes()
}

/// Also wipes the decoded message, if nothing else holds it.
pub(super) fn into_secret(data: Bytes) -> Secret {
    Plaintext::given_up(data)[..].into()
}
