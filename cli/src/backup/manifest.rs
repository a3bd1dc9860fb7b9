//! From a stored object to JSON that `kubectl apply` takes.
//!
//! The messages have only the fields that a user sets. So the manifest has no UID, which a server
//! would refuse, and no owner, whose absence would get the object deleted again.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_enc::compression::{Content, Encoding};
use prost::Message;
use serde_json::{Value, json};

use crate::common::Result;

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    type_meta: TypeMeta,
    #[prost(bytes, tag = "2")]
    object: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct Secret {
    #[prost(message, required, tag = "1")]
    metadata: Metadata,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    secret_type: String,
    #[prost(bool, optional, tag = "5")]
    immutable: Option<bool>,
}

#[derive(Message)]
struct ConfigMap {
    #[prost(message, required, tag = "1")]
    metadata: Metadata,
    #[prost(btree_map = "string, string", tag = "2")]
    data: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, optional, tag = "4")]
    immutable: Option<bool>,
}

/// A manifest for a Secret or a ConfigMap in protobuf, CBOR as JSON, and stored JSON or YAML as it is.
pub(crate) fn from_stored(content: &Content<'_>) -> Result<String> {
    let bytes = content.bytes();
    let text = match (content.encoding(), str::from_utf8(bytes)) {
        (Some(Encoding::Protobuf), _) => format!("{:#}", from_protobuf(&bytes[b"k8s\0".len()..])?),
        (Some(Encoding::Cbor), _) => {
            let object = ciborium::from_reader(bytes).ok().and_then(from_cbor);
            format!(
                "{:#}",
                object.ok_or("its CBOR is malformed or has no form in JSON; --raw gives its bytes")?
            )
        }
        (Some(Encoding::Yaml), Ok(text)) => text.into(),
        (_, Ok(text)) if serde_json::from_str::<Value>(text).is_ok() => text.into(),
        _ => return Err("it is not protobuf, JSON, CBOR or YAML; --raw gives its bytes".into()),
    };
    Ok(escape_controls(text.strip_suffix('\n').unwrap_or(&text)))
}

/// Kubernetes writes text as byte strings, and tags the bytes that JSON has in base64.
fn from_cbor(value: ciborium::Value) -> Option<Value> {
    use ciborium::Value as Cbor;
    const WANTS_BASE64: u64 = 22;

    Some(match value {
        Cbor::Tag(WANTS_BASE64, bytes) => BASE64_STANDARD.encode(bytes.as_bytes()?).into(),
        Cbor::Tag(_, value) => from_cbor(*value)?,
        Cbor::Bytes(text) => String::from_utf8(text).ok()?.into(),
        Cbor::Array(items) => items.into_iter().map(from_cbor).collect::<Option<_>>()?,
        Cbor::Map(pairs) => {
            let field = |(name, value)| Some((from_cbor(name)?.as_str()?.to_owned(), from_cbor(value)?));
            pairs.into_iter().map(field).collect::<Option<_>>()?
        }
        scalar => serde_json::to_value(scalar).ok()?,
    })
}

fn from_protobuf(message: &[u8]) -> Result<Value> {
    let Envelope { type_meta: TypeMeta { api_version, kind }, object } = decode(message)?;
    let mut manifest = match (&*api_version, &*kind) {
        ("v1", "Secret") => {
            let Secret { metadata, data, secret_type, immutable } = decode(&object)?;
            json!({"metadata": metadata.to_json(), "type": secret_type, "data": in_base64(data), "immutable": immutable})
        }
        ("v1", "ConfigMap") => {
            let ConfigMap { metadata, data, binary_data, immutable } = decode(&object)?;
            json!({"metadata": metadata.to_json(), "data": data, "binaryData": in_base64(binary_data), "immutable": immutable})
        }
        _ => return Err("it is protobuf, and neither a Secret nor a ConfigMap; --raw gives its bytes".into()),
    };
    (manifest["apiVersion"], manifest["kind"]) = (api_version.into(), kind.into());
    Ok(without_empty_fields(manifest))
}

impl Metadata {
    fn to_json(&self) -> Value {
        let Self { name, namespace, labels, annotations } = self;
        without_empty_fields(
            json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}),
        )
    }
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    Ok(M::decode(bytes).map_err(|_| "its protobuf is malformed; --raw gives its bytes")?)
}

fn in_base64(map: BTreeMap<String, Vec<u8>>) -> Value {
    map.into_iter().map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))).collect()
}

fn without_empty_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!({}) && *value != "");
    }
    object
}

/// A string may hold characters that a terminal acts on. Between double quotes, which is the only place where
/// JSON or a server's YAML has them, an escape means the same.
fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\t' | '\n' | '\r' => escaped.push(c),
            ..' ' | '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}
