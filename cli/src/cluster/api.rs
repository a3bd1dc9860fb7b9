//! Requests to one API server, with the credentials of a kubeconfig.

use std::error::Error as StdError;
use std::iter;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, CONNECTION, HeaderName};
use hyper::{Request, StatusCode};
use k8s_enc::{Error, ErrorKind, Op};
use kube_client::client::{AuthError, Body};
use kube_client::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube_client::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::common::Result;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE_LEN: usize = 256 << 20;

/// Asks for objects without their data, so that no Secret is sent.
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The commands themselves run without one.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can start")
});

#[derive(Clone)]
pub(crate) struct ApiServer {
    /// Without any user or path.
    pub(crate) url: String,
    client: Client,
}

pub(crate) struct Page {
    status: StatusCode,
    pub(crate) text: String,
}

pub(super) async fn read_kubeconfig(path: &Path, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    let config = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
    Ok(config.await.map_err(|error| match error {
        // The parser's own message would quote the file.
        KubeconfigError::Parse(_) => format!("{path:?} is not a kubeconfig, or its YAML is malformed"),
        KubeconfigError::ReadConfig(error, _) => format!("cannot read the kubeconfig {path:?}: {error}"),
        error => format!("the kubeconfig {path:?}: {}", error.to_string().escape_debug()),
    })?)
}

impl ApiServer {
    pub(super) fn new(config: Config) -> Result<Self> {
        let (scheme, authority) = (config.cluster_url.scheme_str(), config.cluster_url.authority());
        let (scheme, authority) =
            scheme.zip(authority).ok_or("an API server's address must be https://HOST:PORT")?;
        let url = format!("{scheme}://{}", authority.as_str().rsplit('@').next().unwrap_or_default());
        let _context = RUNTIME.enter();
        let client = Client::try_from(config)
            .map_err(|error| format!("cannot use the kubeconfig: {}", cause_of(&error)))?;
        Ok(Self { url, client })
    }

    /// Whatever the server answers.
    pub(crate) fn page(&self, path: &str) -> Op<Page> {
        self.get(path, (ACCEPT, "*/*"))
    }

    /// The same, on a connection that is not used again.
    pub(super) fn page_afresh(&self, path: &str) -> Op<Page> {
        self.get(path, (CONNECTION, "close"))
    }

    /// `None` if there is no such thing.
    pub(super) async fn json(&self, path: &str) -> k8s_enc::Result<Option<Value>> {
        self.parse(path, self.page(path).await)
    }

    /// The metadata of each object in a list.
    pub(super) async fn list(&self, path: &str) -> k8s_enc::Result<Vec<Value>> {
        let list = self.parse(path, self.get(path, (ACCEPT, ONLY_METADATA)).await)?.unwrap_or_default();
        Ok(items(&list["items"]).map(|item| item["metadata"].clone()).collect())
    }

    fn parse(&self, path: &str, page: k8s_enc::Result<Page>) -> k8s_enc::Result<Option<Value>> {
        if page.as_ref().is_ok_and(|page| page.status == StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        let failed = |why: &dyn std::fmt::Display| {
            unavailable(format_args!("cannot ask {} for {path}: {why}", self.url))
        };
        let text = page.and_then(Page::if_ok).map_err(|error| failed(&error))?;
        serde_json::from_str(&text).map_err(|_| failed(&"the answer is not JSON"))
    }

    fn get(&self, path: &str, (name, value): (HeaderName, &str)) -> Op<Page> {
        let (client, request) =
            (self.client.clone(), Request::get(path).header(name, value).body(Body::empty()));
        let exchange = async move {
            let (head, body) = client.send(request?).await?.into_parts();
            let bytes = Limited::new(body, MAX_PAGE_LEN).collect().await?.to_bytes();
            Ok::<_, Box<dyn StdError + Send + Sync>>(Page {
                status: head.status,
                text: String::from_utf8_lossy(&bytes).into(),
            })
        };
        let answer = RUNTIME.spawn(async { timeout(TIMEOUT, exchange).await? });
        Op::new(async move {
            let answer = answer.await.unwrap_or_else(|panic| Err(panic.into()));
            answer.map_err(|error| unavailable(format_args!("it does not answer: {}", cause_of(&*error))))
        })
    }
}

impl Page {
    /// The error has the server's own reason: the message of a Status, or the checks that it has failed.
    pub(crate) fn if_ok(self) -> k8s_enc::Result<String> {
        if self.status.is_success() {
            return Ok(self.text);
        }
        let status = serde_json::from_str::<Value>(&self.text).unwrap_or_default();
        let failed_checks =
            Vec::from_iter(self.text.lines().filter_map(|line| line.strip_prefix("[-]"))).join(", ");
        let reason =
            String::from_iter(status["message"].as_str().unwrap_or(&failed_checks).chars().take(300));
        Err(unavailable(format_args!(
            "it answers {}: {}",
            self.status,
            reason.replace(char::is_control, " ")
        )))
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn unavailable(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// The client's own messages may quote what a credential plugin has printed, or a proxy's password.
fn cause_of(error: &(dyn StdError + 'static)) -> String {
    let causes = Vec::from_iter(iter::successors(Some(error), |&error| error.source()));
    if causes.iter().any(|cause| cause.is::<AuthError>()) {
        return "its credentials could not be had; `kubectl version` with that kubeconfig says why".into();
    }
    match error.downcast_ref() {
        Some(kube_client::Error::ProxyProtocolUnsupported { .. }) => {
            "its proxy is not http, https or socks5".into()
        }
        _ => causes.last().unwrap_or(&error).to_string().replace(char::is_control, " "),
    }
}
