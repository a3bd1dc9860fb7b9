//! A KMS v2 plugin that wraps seeds under a key from a file.
//!
//!     head -c 32 /dev/urandom | base64 >kek
//!     kms_plugin --socket /run/kms.sock --key-file kek
//!
//! It shows the shape of a plugin. A real one asks a vault or a hardware module, so that the key is
//! never on the API server's machine. This one has a single key: if that is lost, so is every value.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk or a closed pipe")]

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use clap::Parser;
use k8s_enc::grpc::{Server, SocketOptions};
use k8s_enc::kms::{Service, Status, V2Service, Wrapped};
use k8s_enc::{Chain, Context, Key, Provider, Secret};
use sha2::{Digest, Sha256};
use tokio::signal::unix::{SignalKind, signal};

/// No more is read, which leaves a longer file without a key.
const MAX_KEY_FILE_LEN: usize = 4096;

#[derive(Parser)]
#[command(name = "kms_plugin", about = "A KMS v2 plugin that wraps seeds under a key from a file")]
struct Flags {
    /// Where to listen: a path, or @NAME for an abstract socket
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// Let the group with this ID connect too, for an API server that runs as another user
    #[arg(long, value_name = "GID")]
    socket_group: Option<u32>,
    /// The socket's mode in octal, in place of 600, or of 660 with a group
    #[arg(long, value_name = "MODE", value_parser = |text: &str| u32::from_str_radix(text, 8))]
    socket_mode: Option<u32>,
    /// Holds 32 random bytes, in base64
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
}

struct LocalKey {
    id: String,
    chain: Chain,
}

impl LocalKey {
    fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        let mut bytes = Vec::with_capacity(MAX_KEY_FILE_LEN + 1);
        File::open(path)?.take(MAX_KEY_FILE_LEN as u64).read_to_end(&mut bytes)?;
        let bytes = Secret::from(bytes);
        let text = Secret::from(encoding_rs::UTF_8.decode(bytes.expose()).0.into_owned().into_bytes());
        // The decoder's own error would quote a byte of the key.
        let key = BASE64.decode(text.expose().trim_ascii()).ok().map(Secret::from);
        let key = key.filter(|key| key.expose().len() == 32).ok_or("it does not hold 32 bytes in base64")?;
        // A key ID is public, and has to change when the key does.
        let id = hex::encode(&Sha256::new_with_prefix("key ID").chain_update(key.expose()).finalize()[..8]);
        Ok(Self { chain: Chain::new([Provider::aesgcm([Key::new(&id, key)])?])?, id })
    }
}

impl V2Service for LocalKey {
    async fn status(&self) -> k8s_enc::Result<Status> {
        Ok(Status::healthy(&self.id))
    }

    async fn encrypt(&self, seed: &Secret, _uid: &str) -> k8s_enc::Result<Wrapped> {
        let ciphertext = self.chain.transform_to_storage(seed.expose(), &Context::new(&self.id)).await?;
        Ok(Wrapped::new(&self.id, ciphertext))
    }

    async fn decrypt(&self, wrapped: &Wrapped, _uid: &str) -> k8s_enc::Result<Secret> {
        let seed =
            self.chain.transform_from_storage(&wrapped.ciphertext, &Context::new(&wrapped.key_id)).await?;
        Ok(seed.data[..].into())
    }
}

async fn serve(Flags { socket, socket_group, socket_mode, key_file }: Flags) -> Result<(), Box<dyn Error>> {
    let key = LocalKey::load(&key_file).map_err(|error| format!("key file {key_file:?}: {error}"))?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let options = socket_group.into_iter().fold(SocketOptions::new(), SocketOptions::group);
    let options = socket_mode.into_iter().fold(options, SocketOptions::mode);
    let server = Server::start_with(&socket, [Service::v2(key)], options)?;
    _ = writeln!(io::stdout(), "listening on {}", socket.display());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(server.shutdown().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if let Err(error) = serve(Flags::parse()).await {
        _ = writeln!(io::stderr(), "kms_plugin: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
