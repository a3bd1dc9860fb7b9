//! From a stored object to JSON that `kubectl create` takes.
//!
//! Of the metadata, only what a user sets is kept. So the manifest has no UID, which a server
//! would refuse, and no owner, whose absence would get the object deleted again.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_enc::compression::{Content, Encoding};
use prost::Message;
use serde_json::{Value, json};

use super::Result;
use super::output::{escape_controls, say, warn};

/// The fields of an object's metadata that a user sets.
const KEPT: [&str; 4] = ["name", "namespace", "labels", "annotations"];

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

/// Prints a plaintext as a manifest, or if it `is_raw` as its own bytes.
pub(crate) fn print(plaintext: &[u8], is_raw: bool) -> Result {
    let content = Content::of(plaintext);
    if !is_raw {
        return say(from_stored(
            &content.map_err(|error| format!("{error}; --raw gives the frame's bytes"))?,
        )?);
    }
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        return Err("--raw does not print to a terminal; send it to a file or a pipe".into());
    }
    if let Err(error) = &content {
        warn(format_args!("{error}, so these are the frame's own bytes"));
    }
    stdout.write_all(content.as_ref().map_or(plaintext, Content::bytes))?;
    Ok(stdout.flush()?)
}

/// A manifest for a Secret or a ConfigMap in protobuf, and for any object in JSON, CBOR or YAML.
fn from_stored(content: &Content<'_>) -> Result<String> {
    let bytes = content.bytes();
    let mut object = match content.encoding() {
        Some(Encoding::Protobuf) => from_protobuf(&bytes[b"k8s\0".len()..])?,
        Some(Encoding::Cbor) => ciborium::from_reader(bytes)
            .ok()
            .and_then(from_cbor)
            .ok_or("its CBOR is malformed or has no form in JSON; --raw gives its bytes")?,
        // This parser breaks lines where a server's YAML 1.1 does, such as at U+2028.
        Some(Encoding::Yaml) => {
            yaml_serde::from_slice(bytes).map_err(|_| "its YAML is malformed; --raw gives its bytes")?
        }
        _ => serde_json::from_slice(bytes)
            .map_err(|_| "it is not protobuf, JSON, CBOR or YAML; --raw gives its bytes")?,
    };
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| KEPT.contains(&name.as_str()));
    }
    Ok(escape_controls(&format!("{object:#}")))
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
