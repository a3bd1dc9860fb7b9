//! Reads and writes stored values for other programs, one JSON line at a time.
//!
//!     pipe CONFIG [--compression FILE]
//!
//! | Request | Reply |
//! |---|---|
//! | `{"op":"read","resource":"deployments.apps","key":"/registry/…","data":"…"}` | `{"data":"…","stale":false}` |
//! | `{"op":"write","resource":"secrets","key":"/registry/…","data":"…"}` | `{"data":"…"}` |
//! | either, on failure | `{"error":"what went wrong"}` |
//!
//! `data` is standard base64. Standard error gets the config's warnings, and one for each value that
//! is read as plaintext but looks like an encrypted one as a tool printed it.
//!
//! With a `StorageCompressionConfiguration`, it works as the storage of a Kubernetes 1.38 server does. Without one,
//! a compression frame is a plaintext like any other.
//!
//! The exit status is 2 if a config is refused, and 0 at the end of input.
//! KMS providers need the `grpc` feature, and `--compression` the `compression` feature.
//! The JSON and base64 buffers here are not wiped.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk or a closed pipe")]

use std::env;
use std::error::Error;
use std::ffi::OsStr;
use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::config::{Config, Finding, Loader, Registry};
use k8s_enc::{Context, Header, MAX_VALUE_LEN, Opened};
use serde_json::{Value, json};

/// Room for the longest value in base64, and the rest of a request.
const MAX_LINE_LEN: usize = MAX_VALUE_LEN / 2 * 3;

const LINE_END: &str = "; it ends in a newline, which `etcdctl get --print-value-only`, echo and editors add";

fn main() -> ExitCode {
    let (error, status) = match load().map(|registry| serve(&registry)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (error.into(), 1),
        Err(error) => (error, 2),
    };
    _ = writeln!(io::stderr(), "pipe: {error}");
    ExitCode::from(status)
}

fn load() -> Result<Registry, Box<dyn Error>> {
    let args: Vec<_> = env::args_os().skip(1).collect();
    // The file is another server's, so it is taken as that server takes it.
    let loader = Loader::new().allow_unmatched_names();
    match &args[..] {
        [path] if path != "--help" => load_registry(loader, path),
        #[cfg(feature = "compression")]
        [path, flag, compression] | [flag, compression, path] if flag == "--compression" => {
            let compression = k8s_enc::config::CompressionConfig::load(compression)?;
            warn(compression.warnings());
            load_registry(loader.compression(compression), path)
        }
        _ => Err("usage: pipe CONFIG [--compression FILE]".into()),
    }
}

fn warn(warnings: &[Finding]) {
    for warning in warnings {
        _ = writeln!(io::stderr(), "pipe: warning: {warning}");
    }
}

fn load_registry(loader: Loader, path: &OsStr) -> Result<Registry, Box<dyn Error>> {
    let config = Config::load(path)?;
    warn(config.warnings());
    #[cfg(feature = "grpc")]
    let loader = loader.connector(k8s_enc::grpc::connect);
    Ok(loader.build(config)?)
}

fn serve(registry: &Registry) -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut line = Vec::new();
    while input.by_ref().take(MAX_LINE_LEN as u64).read_until(b'\n', &mut line)? > 0 {
        let reply = if line.len() == MAX_LINE_LEN && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(format!("the request is too long: the limit for a value is {} MiB", MAX_VALUE_LEN >> 20)
                .into())
        } else {
            answer(registry, &line)
        };
        writeln!(output, "{}", reply.unwrap_or_else(|error| json!({"error": format!("{error:#}")})))?;
        line.clear();
    }
    Ok(())
}

fn answer(registry: &Registry, line: &[u8]) -> Result<Value, Box<dyn Error>> {
    // The parsers' own messages quote their input, which may be plaintext.
    let request: Value = serde_json::from_slice(line).unwrap_or_default();
    let [Some(op), Some(resource), Some(key), Some(data)] =
        ["op", "resource", "key", "data"].map(|name| request[name].as_str())
    else {
        return Err("a request is a JSON object with the strings op, resource, key and data".into());
    };
    let data = BASE64.decode(data).map_err(|_| "data is not standard base64")?;
    let (chain, cx) = (registry.chain(resource), Context::new(key));
    match op {
        "read" => {
            let printed_form = Header::printed_form(&data);
            let ending = if data.ends_with(b"\n") { LINE_END } else { "" };
            let opened = chain.transform_from_storage(data, &cx).wait();
            let Opened { data, stale, .. } = opened.map_err(|error| format!("{error:#}{ending}"))?;
            if let Some(form) = printed_form {
                // A warning that cannot be written must not cost the reply.
                _ = writeln!(io::stderr(), "pipe: warning: {key:?} was read as plaintext, but it {form}");
            }
            Ok(json!({"data": BASE64.encode(&data), "stale": stale}))
        }
        "write" => Ok(json!({"data": BASE64.encode(chain.transform_to_storage(&data, &cx).wait()?)})),
        _ => Err("op is neither read nor write".into()),
    }
}
