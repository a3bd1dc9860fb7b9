//! The few fields of an object that a repair goes by.

use serde_json::Value;

use crate::format::content::Content;
use crate::format::object::Encoding;
use crate::format::protobuf::Reader;
use crate::rotation::scan::finding::OpenedObject;

pub(super) fn uid(object: &OpenedObject) -> Option<Vec<u8>> {
    field(object, [1, 5], "/metadata/uid").filter(|uid| !uid.is_empty())
}

pub(super) fn is_being_deleted(object: &OpenedObject) -> bool {
    field(object, [1, 9], "/metadata/deletionTimestamp").is_some_and(|time| !time.is_empty())
}

/// Whether it may hold an address or a port, which the API server gives to one object at a time.
pub(super) fn may_hold_an_address(object: &OpenedObject) -> bool {
    match &*object.resource {
        // One with no cluster IP has no node port either.
        "services" => !matches!(field(object, [2, 3], "/spec/clusterIP").as_deref(), Some(b"" | b"None")),
        resource => resource == "ipaddresses.networking.k8s.io",
    }
}

/// The field at these numbers in protobuf, or at this pointer in JSON. One that is left out is empty. `None` for any
/// other encoding.
fn field(object: &OpenedObject, numbers: [u64; 2], pointer: &str) -> Option<Vec<u8>> {
    let content = Content::of(&object.opened.data).ok()?;
    Some(match content.encoding()? {
        Encoding::Protobuf => {
            let message = Reader(&content.bytes()[b"k8s\0".len()..]).enter(2)?;
            numbers.into_iter().try_fold(message, Reader::enter).map_or(Vec::new(), |field| field.0.into())
        }
        Encoding::Json => {
            let json: Value = serde_json::from_slice(content.bytes()).ok()?;
            json.pointer(pointer).and_then(Value::as_str).unwrap_or_default().into()
        }
        _ => return None,
    })
}
