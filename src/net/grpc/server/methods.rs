//! The methods of both KMS APIs, answered by services.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::{Request, Response};
use prost::Message;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use crate::error::{Error, ErrorKind, Result};
use crate::kms::erased::{DynV1, DynV2, Erased};
use crate::kms::service::method;
use crate::kms::{self, Service, Wrapped};
use crate::net::grpc::messages::{
    Data, EncryptReply, StatusReply, V1_VERSION, V1_VERSION_METHOD, V1Request, V2Request, into_secret, wiped,
};
use crate::support::escape::quoted;

/// Well over the longest wrapped key with its annotations.
const MAX_REQUEST_LEN: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Services {
    v1: Option<Arc<dyn DynV1>>,
    v2: Option<Arc<dyn DynV2>>,
}

impl Services {
    pub(super) fn new(services: impl IntoIterator<Item = Service>) -> Result<Self> {
        let mut all = Self::default();
        for service in services {
            let version = service.version();
            match service.api {
                Erased::V1(service) if all.v1.is_none() => all.v1 = Some(service),
                Erased::V2(service) if all.v2.is_none() => all.v2 = Some(service),
                _ => return Err(Error::invalid_input(format_args!("there are two {version} services"))),
            }
        }
        if all.v1.is_none() && all.v2.is_none() {
            return Err(Error::invalid_input("there is no service"));
        }
        Ok(all)
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        match (request.uri().path(), self.v1.as_deref(), self.v2.as_deref()) {
            (V1_VERSION_METHOD, Some(_), _) => unary(request, v1_version).await,
            (method::V1_ENCRYPT, Some(v1), _) => unary(request, |message| v1_encrypt(v1, message)).await,
            (method::V1_DECRYPT, Some(v1), _) => unary(request, |message| v1_decrypt(v1, message)).await,
            (method::V2_STATUS, _, Some(v2)) => unary(request, |()| v2_status(v2)).await,
            (method::V2_ENCRYPT, _, Some(v2)) => unary(request, |message| v2_encrypt(v2, message)).await,
            (method::V2_DECRYPT, _, Some(v2)) => unary(request, |message| v2_decrypt(v2, message)).await,
            (path, ..) => {
                Status::unimplemented(format!("this plugin does not serve {}", quoted(path))).into_http()
            }
        }
    }
}

async fn unary<In, Out, Answer>(request: Request<Incoming>, method: impl Fn(In) -> Answer) -> Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Answer: Future<Output = Result<Out>>,
{
    let service = tower::service_fn(move |request: tonic::Request<In>| reply(method(request.into_inner())));
    Grpc::new(ProstCodec::<Out, In>::default())
        .max_decoding_message_size(MAX_REQUEST_LEN)
        .unary(service, request)
        .await
}

async fn reply<Out>(answer: impl Future<Output = Result<Out>>) -> Result<tonic::Response<Out>, Status> {
    match AssertUnwindSafe(answer).catch_unwind().await {
        Ok(Ok(reply)) => Ok(tonic::Response::new(reply)),
        Ok(Err(error)) => Err(to_status(&error)),
        Err(_) => Err(Status::internal("the service panicked")),
    }
}

/// A client of this crate's takes the status as retryable only if the error was.
fn to_status(error: &Error) -> Status {
    let code = match error.kind() {
        ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::Undecryptable | ErrorKind::InvalidInput => Code::InvalidArgument,
        ErrorKind::UnknownKey => Code::NotFound,
        _ => Code::FailedPrecondition,
    };
    // The message travels in a header, and a client drops a reply whose headers are too long.
    Status::new(code, error.to_string().chars().take(1024).collect::<String>())
}

fn v1_data(V1Request { version, data }: V1Request) -> Result<Bytes> {
    if version != V1_VERSION {
        return Err(Error::invalid_input(format_args!(
            "the request has version {}, not {V1_VERSION}",
            quoted(&version)
        )));
    }
    Ok(data)
}

/// In this reply, `data` is the name of the plugin's runtime.
async fn v1_version(_: V1Request) -> Result<V1Request> {
    Ok(V1Request { version: V1_VERSION.into(), data: env!("CARGO_PKG_NAME").into() })
}

async fn v1_encrypt(service: &dyn DynV1, request: V1Request) -> Result<Data> {
    Ok(Data { data: service.encrypt(&into_secret(v1_data(request)?)).await?.into() })
}

async fn v1_decrypt(service: &dyn DynV1, request: V1Request) -> Result<Data> {
    Ok(Data { data: wiped(&service.decrypt(&v1_data(request)?).await?) })
}

async fn v2_status(service: &dyn DynV2) -> Result<StatusReply> {
    let kms::Status { version, healthz, key_id } = service.status().await?;
    Ok(StatusReply { version, healthz, key_id })
}

async fn v2_encrypt(service: &dyn DynV2, V2Request { data, uid, .. }: V2Request) -> Result<EncryptReply> {
    let Wrapped { key_id, ciphertext, annotations } = service.encrypt(&into_secret(data), &uid).await?;
    Ok(EncryptReply { ciphertext, key_id, annotations })
}

async fn v2_decrypt(service: &dyn DynV2, request: V2Request) -> Result<Data> {
    let V2Request { data, uid, key_id, annotations } = request;
    let wrapped = Wrapped { key_id, ciphertext: data.into(), annotations };
    Ok(Data { data: wiped(&service.decrypt(&wrapped, &uid).await?) })
}
