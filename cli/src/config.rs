//! `config new` and `config check`.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use k8s_enc::config::{Config, KmsConfig, ProviderConfig, Rule};
use k8s_enc::kms::Version;
use k8s_enc::{Key, Secret};
use serde::Serialize;

use crate::common::keys::{Usage, keys_of, usages};
use crate::common::output::{counted, say, shell_word, shorten_hashes};
use crate::common::report::Output;
use crate::common::table::print_table;
use crate::common::{Result, timestamp};

/// Writes and checks kube-apiserver's encryption config
#[derive(Parser)]
#[command(arg_required_else_help = true, after_help = example!("config new --out encryption.yaml"))]
pub(crate) struct Tool {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config with a fresh key, which also reads what is not encrypted yet
    #[command(after_help = example!("config new --out encryption.yaml --resources secrets,configmaps"))]
    New(New),
    /// Say whether kube-apiserver would accept a config, and what it does
    #[command(after_help = example!("config check encryption.yaml"))]
    Check {
        /// An EncryptionConfiguration, in YAML or JSON
        file: PathBuf,
    },
}

#[derive(Args)]
struct New {
    /// The new file, which must not exist. Only its owner can read it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What to encrypt, separated by commas, such as secrets, deployments.apps or '*.*'
    #[arg(long, alias = "resource", value_name = "NAME", value_delimiter = ',', default_value = "secrets")]
    resources: Vec<String>,
    /// What to encrypt it with
    #[arg(long, value_enum, default_value_t = Cipher::Secretbox)]
    cipher: Cipher,
    /// In place of a cipher: the socket of a KMS v2 plugin, as unix:///PATH
    #[arg(long, value_name = "ENDPOINT", conflicts_with = "cipher")]
    kms: Option<String>,
    /// The name of the key or of the KMS provider. The default has the time in it, and so differs from any earlier one
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cipher {
    Secretbox,
    Aesgcm,
    Aescbc,
    None,
}

#[derive(Serialize)]
struct ConfigJson<'a> {
    hash: &'a str,
    rules: Vec<RuleJson<'a>>,
}

#[derive(Serialize)]
struct RuleJson<'a> {
    resources: &'a [String],
    keys: Vec<String>,
}

impl Tool {
    pub(crate) fn run(self) -> ExitCode {
        let mut output = Output::new(self.json);
        let result = match &self.command {
            Command::New(new) => new.write(&mut output),
            Command::Check { file } => check(file, &mut output),
        };
        output.finish(result)
    }
}

impl New {
    fn write(&self, output: &mut Output) -> Result {
        let name = |kind| self.name.clone().unwrap_or_else(|| format!("{kind}-{}", timestamp()));
        let keys = || Secret::generate().map(|secret| vec![Key::new(name("key"), secret)]);
        let writer = match (&self.kms, self.cipher) {
            (Some(endpoint), _) => {
                Some(ProviderConfig::Kms(KmsConfig::new(Version::V2, name("kms"), endpoint)))
            }
            (_, Cipher::Secretbox) => Some(ProviderConfig::Secretbox(keys()?)),
            (_, Cipher::Aesgcm) => Some(ProviderConfig::AesGcm(keys()?)),
            (_, Cipher::Aescbc) => Some(ProviderConfig::AesCbc(keys()?)),
            (_, Cipher::None) => None,
        };
        let config = Config::new([Rule::new(
            &self.resources,
            writer.into_iter().chain([ProviderConfig::Identity]),
        )])
        .map_err(|error| format!("nothing was written, since kube-apiserver would refuse it: {error}"))?;
        // Such as for a misspelt resource, which would stay in plaintext.
        if let Some(warning) = config.warnings().first() {
            return Err(format!("nothing was written: {warning}").into());
        }
        config.save_new(&self.out)?;
        output.print(&Ok(()), ConfigJson::new(&config), || self.print_next_steps(&config))
    }

    fn print_next_steps(&self, config: &Config) -> Result {
        let (path, Rule { resources, providers, .. }) = (path::absolute(&self.out)?, &config.rules()[0]);
        let (file, has_key) = (shell_word(&path.to_string_lossy()), providers.len() > 1);
        let (then, target) = if has_key {
            let what = resources.join(", ").escape_debug().to_string();
            say(format_args!("Wrote {path:?}, which encrypts {what} with {}.", keys_of(providers)[0]))?;
            say("Keep a copy of it, apart from your backups of etcd. They cannot be opened without it.")?;
            ("Encrypt what is stored already", &*file)
        } else {
            say(format_args!("Wrote {path:?}, which encrypts nothing."))?;
            ("Write the config that you want, and go over to it", "NEW_CONFIG")
        };
        say(format_args!(
            "
If the cluster has a config, do not restart a server on this one. Go over to it:
       k8s-enc rotate run --config THEIR_CONFIG --target {file} --endpoints URL --kubeconfig FILE --snapshot-dir DIR

If it has none yet:
  1. Restart kube-apiserver with these flags, and with the file's folder mounted if it runs in a container:
       --encryption-provider-config={file}
       --encryption-provider-config-automatic-reload=true
  2. {then}:
       k8s-enc rotate run --config {file} --target {target} --endpoints URL --kubeconfig FILE --snapshot-dir DIR"
        ))?;
        if has_key {
            say("\nWith several API servers, one that has not restarted could not read what the others write. Restart them all on a
file from `config new --cipher none` instead, and then go over to this one.")?;
        }
        Ok(())
    }
}

fn check(file: &Path, output: &mut Output) -> Result {
    let config = Config::load(file)?;
    let warnings = match config.warnings().len() {
        0 => String::new(),
        count => format!(", with {}", counted(count as u64, "warning")),
    };
    output.lead(
        &Ok(()),
        format_args!(
            "kube-apiserver accepts {file:?}{warnings}. Its hash is {}.",
            shorten_hashes(config.hash())
        ),
    )?;
    output.warn_of(file, &config);
    let row = |Usage { resources, writer, readers }| {
        [resources, writer.unwrap_or("(as above)".into()), readers.join(", ")]
    };
    let rows = usages(&config).into_iter().map(row);
    output.print(&Ok(()), ConfigJson::new(&config), || {
        say("").and_then(|()| print_table(["RESOURCES", "WRITTEN WITH", "ALSO READ WITH"], 3, rows))
    })
}

impl<'a> ConfigJson<'a> {
    fn new(config: &'a Config) -> Self {
        let rule = |rule: &'a Rule| RuleJson { resources: &rule.resources, keys: keys_of(&rule.providers) };
        Self { hash: config.hash(), rules: config.rules().iter().map(rule).collect() }
    }
}
